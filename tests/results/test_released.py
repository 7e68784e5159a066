"""What release 4a8215f stored and generated. tests/formats/1 must never change."""

import json
import re
import shutil
from dataclasses import asdict, replace

import pytest

from tests import cpp
from tests.standins.emulator import build_driver
from tests.standins.gpu import TARGET
from tests.standins.results import make_result
from tuner import InputError, Runtime
from tuner.core.plan import kernels_of
from tuner.core.problem import Problem
from tuner.results.store import Store

SAMPLE = cpp.ROOT / "tests/formats/1"
SMALL = SAMPLE / "small"


@pytest.fixture(params=[SAMPLE, SMALL], ids=["measured", "small"])
def sample(request, tmp_path):
    shutil.copytree(request.param / "results", tmp_path / "generated/results")
    return request.param


@pytest.fixture(scope="module")
def released(import_file):
    return import_file(SMALL / "model.py")


def contents(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def leaves(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return {leaf for item in items for leaf in leaves(item)}
    return {value}


def test_it_opens_whole_and_the_first_save_migrates_it(sample, tmp_path):
    before = Store(tmp_path / "generated").load_all()
    for target, results in before.items():
        (store := Store(tmp_path / "generated")).save(target)
        assert json.loads(store.path(target).read_text())["format"] == 2
        migrated = Store(tmp_path / "generated").load(target)
        assert migrated == results

        old = json.loads((sample / "results" / store.path(target).name).read_text())
        records = [*old["results"], *old["ranges"]]
        lost = leaves(records) - leaves([asdict(result) for result in migrated.values()])
        # These became steps, an offset in bytes, and the templates themselves.
        rows = set(map(int, re.findall(r'"first_row": (\d+)', json.dumps(records))))
        assert lost <= {"generated", *rows, *old["templates"]}
        plans = (plan for result in migrated.values() for plan in result.plans)
        templates = {kernel.template for plan in plans for kernel in kernels_of(plan)}
        assert templates == {"\n".join(lines) for lines in old["templates"].values()}


def test_commands_that_read_leave_it_untouched_and_say_the_same_after(sample, command, tmp_path):
    config, out = sample / "model.yaml", tmp_path / "generated"
    layer = "head" if sample is SAMPLE else "ranged"

    def everything():
        done = [
            command("render", config),
            command("explain", config, layer),
            command("report", config),
        ]
        assert [x.code for x in done] == [0] * 3
        return [x.out for x in done], {x.name: x.read_text() for x in out.glob("*.*")}

    first = everything()
    assert contents(out / "results") == contents(sample / "results")
    assert command("merge", out).code == 0 and contents(out / "results") != contents(
        sample / "results"
    )
    assert everything() == first
    if sample is SAMPLE:
        kinds = "Kind::lt", "Kind::classic", "Kind::heuristic", "Kind::solution", "pieces"
        assert all(x in first[1]["model.hpp"] for x in (*kinds, "small_batch", "fp8_e4m3_fnuz"))


def test_a_wrong_default_stays_known(tmp_path):
    shutil.copytree(SMALL / "results", tmp_path / "results")
    Store(tmp_path).save(TARGET, make_result(Problem.of(1, 1, 1)))
    (tmp_path / "results" / TARGET.name / "evidence.json").unlink()
    results = Store(tmp_path).load(TARGET).values()
    assert [x.problem.m for x in results if x.outcomes[0].default_is_wrong] == [8]


def test_it_renders_to_the_same_rows_which_a_released_program_reads(
    released, command, tmp_path, import_file, standin_cuda
):
    def kept(new, old):
        """`new`, with only the fields that `old` has."""
        if isinstance(old, dict):
            return {name: kept(new[name], value) for name, value in old.items()}
        if isinstance(old, tuple):
            return tuple(kept(*pair) for pair in zip(new, old, strict=True))
        return new

    shutil.copytree(SMALL / "results", tmp_path / "results")
    assert command("render", SMALL / "model.yaml", "--out", tmp_path).code == 0
    new, old = asdict(import_file(tmp_path / "model.py").tables[0]), asdict(released.tables[0])
    assert kept(new, old) == old

    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = "-I", tmp_path, *cuda.compile_flags
    cpp.gxx(*flags, SMALL / "program.cpp", "-o", tmp_path / "program", *cuda.link_flags)
    assert cpp.run(tmp_path / "program") == (SMALL / "program.txt").read_text()

    rows = cpp.outcomes(cpp.run(build_driver(tmp_path, standin_cuda), "require"))
    assert {row[1:3] for row in rows} == {("ok", "right")}
    assert {row[0] for row in rows if "kernel" not in row[3]} == {"staged", "padded", "wrong"}


def test_its_table_must_be_rendered_again(released):
    with pytest.raises(InputError, match="from an earlier gemm-tuner; render it again"):
        Runtime(released)
