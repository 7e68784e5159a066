"""A results file that has been changed at random is refused by name, or else serves every stage."""

import json
import random
import re
import shutil

import pytest

from tests import cpp
from tuner.results.store import Store

JUNK = [
    None,
    True,
    0,
    -1,
    1,
    7,
    2**31,
    10**400,
    1e-320,
    1e308,
    0.5,
    "",
    "x",
    "\ud800",
    "1..9",
    [],
    {},
]
SAMPLE = cpp.ROOT / "tests/formats/1/small"
FORMAT_2 = cpp.ROOT / "tests/formats/2"


def places(value):
    keys = value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0)
    for key in keys:
        yield value, key
        if key != "templates" or not isinstance(value[key], dict):
            yield from places(value[key])


def mutated(text, rng):
    if rng.random() < 0.1:
        return text[: rng.randrange(len(text) - 2)]
    content = json.loads(text)
    everywhere = [*places(content)]
    (holder, key), (other, its) = rng.sample(everywhere, 2)
    way = rng.random()
    if way < 0.2:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(other[its])) if way < 0.35 else rng.choice(JUNK)
    return json.dumps(content)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (r'"library": \{.*', '"library": null,', "it has no library plan"),
        (r'"evidence": \[\]', '"evidence": [[1, 0.0, 1.0]]', "a speed-up is 0.0"),
        (r'"microseconds": 8.0', '"microseconds": 1e-320', "1e-320 is not a time"),
        (r'"algo": 66', f'"algo": {2**31}', "algo is 2147483648"),
    ],
)
def test_what_would_trip_a_later_stage_is_named(old, new, words, command, tmp_path):
    shutil.copytree(SAMPLE / "results", tmp_path / "generated/results")
    path = next(tmp_path.glob("generated/results/*.json"))
    path.write_text(re.sub(old, new, path.read_text(), count=1))
    for name in ("render", "report"):
        done = command(name, SAMPLE / "model.yaml")
        assert done.code == 2 and f"{path.name} is damaged" in done.err and words in done.err


@pytest.mark.parametrize(
    ("old", "new"),
    [("TN 24x", "TN 16x"), (r'"blocks": ', '"blocks": 1'), ('"a b c', '"b a c')],
)
def test_a_kernel_cannot_be_given_another_problem_or_launch(old, new, command, tmp_path):
    command("merge", SAMPLE)
    paths = sorted(tmp_path.glob("generated/results/*/*TN-24x*.json"))
    path = next(x for x in paths if '"blocks"' in x.read_text())
    path.write_text(path.read_text().replace(old, new))
    done = command("render", SAMPLE / "model.yaml", "--allow-untuned")
    assert done.code == 2 and f"{path.name} is damaged" in done.err


@pytest.mark.parametrize("part", ["format 1", "format 2", "a result", "a fault"])
def test_no_stage_trips(part, command, tmp_path, import_file):
    sample = FORMAT_2 if part == "format 2" else SAMPLE
    rng, out, config = random.Random(part), tmp_path / "generated", sample / "model.yaml"
    shutil.copytree(sample / "results", out / "results")
    if not part.startswith("format"):
        command("merge", out)
    pattern = {"a result": "*/*1..8*.json", "a fault": "*/faults/*.json"}.get(part, "*.json")
    path = min(out.glob(f"results/{pattern}"))
    text, headers, refused = path.read_text(), {}, 0
    for _ in range(150):
        path.write_text(mutated(text, rng))
        done = command("render", config, "--allow-untuned")
        if done.code:
            assert done.code == 2 and "results/" in done.err
            refused += 1
            continue
        import_file(out / "model.py")
        headers[(out / "model.hpp").read_text()] = None
        assert command("report", config).code in (0, 1, 2)
        assert command("explain", config, "ranged").code in (0, 1, 2)
        for target, known in Store(out).read_all().items():
            Store(tmp_path / "copy").replace(target, known)
            assert Store(tmp_path / "copy").load(target) == known.results
    assert 20 < refused < 150

    units = (x.replace("model", f"model{i}") for i, x in enumerate(headers))
    (tmp_path / "all.cpp").write_text("".join(units))
    cpp.gxx("-fsyntax-only", tmp_path / "all.cpp")
