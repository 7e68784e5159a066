"""What releases 4a8215f and e097769 stored and generated. tests/formats must never change."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import pytest

from tests import cpp
from tests.standins.emulator import build_driver
from tests.standins.gpu import TARGET
from tests.standins.results import make_result
from tuner import InputError, Runtime
from tuner.core.plans.header import joined
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.core.problem import Problem
from tuner.results.sources import winning_kernels
from tuner.results.store import Store
from tuner.runtime.tables import load

SAMPLE = cpp.ROOT / "tests/formats/1"
SMALL, FORMAT_2 = SAMPLE / "small", cpp.ROOT / "tests/formats/2"


@pytest.fixture(params=[SAMPLE, SMALL], ids=["measured", "small"])
def sample(request, tmp_path):
    shutil.copytree(request.param / "results", tmp_path / "generated/results")
    return request.param


@pytest.fixture(scope="module")
def released(import_file):
    return import_file(SMALL / "model.py")


def contents(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def sources(results):
    return {x.name: x.source for result in results.values() for x in winning_kernels(result)}


def leaves(value):
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return {leaf for item in items for leaf in leaves(item)}
    return {value}


def test_it_opens_whole_and_the_first_save_migrates_it(sample, tmp_path):
    before = Store(tmp_path / "generated").load_all()
    for target, results in before.items():
        (store := Store(tmp_path / "generated")).save(target)
        assert json.loads(store.path(target).read_text())["format"] == 3
        migrated = Store(tmp_path / "generated").load(target)
        assert migrated == results

        old = json.loads((sample / "results" / store.path(target).name).read_text())
        records = [*old["results"], *old["ranges"]]
        lost = leaves(records) - leaves([asdict(result) for result in results.values()])
        # These became steps, an offset in bytes, and the templates themselves.
        rows = set(map(int, re.findall(r'"first_row": (\d+)', json.dumps(records))))
        assert lost <= {"generated", *rows, *old["templates"]}
        plans = (plan for result in migrated.values() for plan in result.plans)
        winners = {joined(x.headers) for plan in plans for x in kernels_of(plan) if x.headers}
        assert winners <= {"\n".join(lines) for lines in old["templates"].values()}
        assert sources(migrated) == sources(results)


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
    assert contents(out / "results").items() >= contents(sample / "results").items()
    assert not [*out.glob("results/*/*.json")]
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
    results, faults = Store(tmp_path).read(TARGET)
    assert [x.subject.m for x in faults if x.plan == DEFAULT] == [8]
    results = results.values()
    assert [x.problem.m for x in results if x.outcomes[0].default_is_wrong] == [8]


def test_it_renders_to_the_same_rows_which_a_released_program_reads(
    released, command, tmp_path, import_file, standin_cuda
):
    def facts(table):
        rows = (
            (x.layer, x.pass_, x.first_tokens, x.last_tokens, x.default_is_wrong, vars(x.plan))
            for x in table.rows
        )
        return vars(table.target), table.classic, [*rows]

    shutil.copytree(SMALL / "results", tmp_path / "results")
    assert command("render", SMALL / "model.yaml", "--out", tmp_path).code == 0
    (new,), (old,) = import_file(tmp_path / "model.py").tables, released.tables
    assert facts(new) == facts(old)
    for row, was in zip(new.rows, old.rows, strict=True):
        assert vars(row.problem).items() >= vars(was.problem).items()

    # With the changelog's upgrade step for `Row.kernel` and `Row.pieces`.
    program = (SMALL / "program.cpp").read_text()
    program = program.replace("old.kernel", "old.steps[0].launch")
    program = program.replace(" && old.pieces.size() == 0", "")
    program = program.replace(
        "row.kernel", "row.steps.size() == 1 ? row.steps[0].launch : gt::Launch{}"
    )
    program = re.sub(
        r"(?s)for \(const gt::Piece.*?\}",
        "for (auto& x : row.steps) if (!x.launch.name) show(x.problem, x.plan, {});",
        program,
    )
    (tmp_path / "program.cpp").write_text(program)
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    flags = "-I", tmp_path, *cuda.compile_flags
    cpp.gxx(*flags, tmp_path / "program.cpp", "-o", tmp_path / "program", *cuda.link_flags)
    printed = re.sub(r"  from row \d+(.*;).*", r"\1 - 0 0 0", (SMALL / "program.txt").read_text())
    assert cpp.run(tmp_path / "program") == printed

    rows = cpp.outcomes(cpp.run(build_driver(tmp_path, standin_cuda), "require"))
    assert {row[1:3] for row in rows} == {("ok", "right")}
    assert {row[0] for row in rows if "kernel" not in row[3]} == {"staged", "padded", "wrong"}


def test_its_table_must_be_rendered_again(released):
    with pytest.raises(InputError, match="from an earlier gemm-tuner; render it again"):
        Runtime(released)


def test_format_2_renders_to_its_releases_plans_before_and_after_migration(
    command, tmp_path, import_file
):
    def step(shown, loaded):
        if not hasattr(shown, "kernel"):
            return [shown.arguments, vars(shown.plan)]
        source = hashlib.sha256(loaded.kernel.source.encode()).hexdigest()[:16]
        return [shown.arguments, shown.kernel, shown.blocks, shown.threads, source]

    def rendered():
        assert command("render", FORMAT_2 / "model.yaml").code == 0
        (rows,) = load(import_file(tmp_path / "generated/model.py")).rows.values()
        return [
            [
                x.layer,
                x.first_tokens,
                x.last_tokens,
                x.default_is_wrong,
                vars(x.source.plan),
                [*map(step, x.source.steps, x.steps.steps if x.steps else ())],
            ]
            for x in rows
        ]

    shutil.copytree(FORMAT_2 / "results", out := tmp_path / "generated/results")
    wanted, before = json.loads((FORMAT_2 / "rows.json").read_text()), Store(out.parent).read_all()
    assert rendered() == wanted
    assert command("merge", "generated").code == 0 and not [
        *out.glob("*/evidence.json"),
        *out.rglob("*.cu"),
    ]
    assert rendered() == wanted
    ((target, after),) = Store(out.parent).read_all().items()
    assert after.results == before[target].results and {*after.faults} == {*before[target].faults}
    # The default, its classic id, and two plans that only the evidence told of.
    assert len([*after.faults]) == 4 and all(x.outcomes[0].rates for x in after.results.values())


class KilledError(BaseException):
    pass


@pytest.mark.parametrize("sample", [SMALL, FORMAT_2], ids=["1", "2"])
def test_a_kill_at_any_step_of_a_migration_loses_nothing(sample, tmp_path, monkeypatch):
    def everything(out):
        known = Store(out).read_all().values()
        return [(x.results, {*x.faults}, sources(x.results)) for x in known]

    def migrate(out):
        for target in Store(out).load_all():
            Store(out).save(target)

    whole, finished = everything(sample), []
    for last in count():
        shutil.copytree(sample / "results", (out := tmp_path / str(last)) / "results")
        steps = count()

        def mortal(change, steps=steps, last=last):
            def run(*arguments, **keywords):
                if next(steps) >= last:
                    raise KilledError
                return change(*arguments, **keywords)

            return run

        with monkeypatch.context() as patch, suppress(KilledError):
            for name in ("replace", "unlink", "rmdir"):
                patch.setattr(Path, name, mortal(getattr(Path, name)))
            migrate(out)
            break
        assert everything(out) == whole
        migrate(out)
        finished.append(contents(out))
    assert last > 20 and everything(out) == whole and all(x == contents(out) for x in finished)
