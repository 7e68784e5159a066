"""A format is one module, one decoder and one line, besides its reference."""

import os
import subprocess
import sys

from tests import cpp
from tests.kernels import toy_format
from tests.standins.emulator import build_driver


def test_it_packs_tunes_and_runs_from_both_languages(write_config, tmp_path, standin_cuda):
    write_config(toy_format.CONFIG)
    package = toy_format.package_with_toy(tmp_path / "package")
    script = "tests.kernels.toy_format.tune_and_run"
    done = subprocess.run(
        [sys.executable, "-m", script, "tune", "model.yaml", "--effort", "quick"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (package, cpp.ROOT)))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "measured 2 problems" in done.stderr, done.stderr
    few, more, untuned = done.stdout.splitlines()[-3:]
    assert (few, more) == ("few: the generated kernel ran", "more: the generated kernel ran")
    assert "default" in untuned

    out = tmp_path / "generated"
    kernels = (out / "model_kernels.cu").read_text()
    assert all(x in kernels for x in ("SmallBatch<P>", "Pipeline<P, ScaledOutIn", "Widen<P>"))
    assert not [*out.glob("results/*/faults/*")]
    # No other test has this header, so none would gain from an optimised drive.cpp.
    ran = cpp.outcomes(cpp.run(build_driver(out, standin_cuda, level="-O0"), "require"))
    assert [x[:3] for x in ran] == [("few", "ok", "right"), ("more", "ok", "right")]
