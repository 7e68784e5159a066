"""Times `gemm-tuner render` and `shapes` on large configs, with no GPU. From the top folder:

    .venv/bin/python -m benchmarks.large_config

Every problem gets a copy of one stored result, so the files are as large as real ones.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.host_cost import measure
from tuner.config import load_config
from tuner.core.results.result import Result
from tuner.results.store import Store


def write_inputs(folder, count):
    config = folder / "large.yaml"
    entry = "- {{name: layer_{0}, in_features: 4096, out_features: {1}, tokens: 16}}\n"
    config.write_text("".join(entry.format(i, 8 * (i + 1)) for i in range(count)))
    target, stored = next(iter(Store(Path("generated")).load_all().items()))
    usual = next(
        x
        for x in stored.values()
        if isinstance(x, Result) and len(x.runners_up) == 3 and not x.library
    )
    calls = load_config(config).calls
    Store(folder).save(target, *(replace(usual, problem=call.problem) for call in calls))


if len(sys.argv) > 1:
    write_inputs(Path(sys.argv[1]), int(sys.argv[2]))
    sys.exit()
print("--help", measure(sys.executable, "-m", "tuner", "--help"))
for count in (1000, 3000, 10000):
    with tempfile.TemporaryDirectory() as name:
        # In another process, since a child's peak memory starts from its parent's.
        measure(sys.executable, "-m", "benchmarks.large_config", name, str(count))
        render = measure(
            sys.executable, "-m", "tuner", "render", f"{name}/large.yaml", "--out", name
        )
        compiled = measure("g++", "-std=c++17", "-fsyntax-only", "-xc++", f"{name}/large.hpp")
        shapes = sys.executable, "-m", "tuner", "shapes", f"{name}/large.yaml"
        listed = f"shapes {measure(*shapes)}, with --json {measure(*shapes, '--json')}"
        print(f"{count:6} problems: render {render}, g++ {compiled}, {listed}")
