import resource
import subprocess
import sys
from dataclasses import replace

import pytest

from tests import cpp
from tests.standins.gpu import TARGET
from tests.standins.results import make_result
from tuner.core.errors import InputError
from tuner.core.plans.plan import DEFAULT, Classic, Lt
from tuner.core.problem import Problem
from tuner.core.target import Conditions
from tuner.results.store import Store

RESULTS = [
    make_result(Problem.of(8, 4, 2), DEFAULT),
    make_result(Problem.of(8, 4, 2), Classic(algo=104), Conditions(workspace_bytes=0)),
    make_result(Problem.of(8, 4, 2), Lt(algo=104), Conditions(cache="warm")),
    make_result(Problem.of(8, 4, 2, "T"), default_is_wrong=True),
    make_result(Problem.of(8, 4, 2, accumulate=True)),
]


def file_of(store):
    (path,) = store.path(TARGET).with_suffix("").glob("*.json")
    return path


def contents(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*.json")}


def save_all(folder, results):
    store = Store(folder)
    for result in results:
        store.save(TARGET, result)
    return store


def test_results_come_back_whole_and_their_order_leaves_no_trace(tmp_path):
    one, other = save_all(tmp_path / "a", RESULTS), save_all(tmp_path / "b", RESULTS[::-1])
    assert Store(one.out).load_all() == {TARGET: {result.key: result for result in RESULTS}}
    assert contents(one.out) == contents(other.out)


WRITER = """
import pathlib, sys
from tests.results.test_store import *
store = Store(pathlib.Path(sys.argv[1]))
for m in range(1, int(sys.argv[3])):
    store.save(TARGET, make_result(Problem.of(m, int(sys.argv[2]), 1)))
    print(m, flush=True)
"""


def test_four_writers_keep_each_others_results_though_one_is_killed(tmp_path):
    def writer(n, count):
        command = [sys.executable, "-c", WRITER, tmp_path, str(n), str(count)]
        return subprocess.Popen(command, cwd=cpp.ROOT, stdout=subprocess.PIPE, text=True)

    doomed, *others = writer(1, 10**6), *(writer(n, 21) for n in (2, 3, 4))
    for _ in range(5):
        doomed.stdout.readline()
    doomed.kill()
    saved = {(m, 1) for m in range(1, 6 + len(doomed.communicate()[0].split()))}
    assert [len(process.communicate()[0].split()) for process in others] == [20] * 3
    saved |= {(m, n) for m in range(1, 21) for n in (2, 3, 4)}
    assert {(p.m, p.n) for p, _ in Store(tmp_path).load(TARGET)} >= saved


def test_what_a_killed_writer_left_is_ignored_and_then_removed(tmp_path):
    store = save_all(tmp_path, RESULTS[:1])
    drafts = [x / ".gemm-tuner-0.tmp" for x in (tmp_path, store.folder, file_of(store).parent)]
    for draft in drafts:
        draft.write_text("{")
    assert len(store.load_all()) == 1
    store.save(TARGET, RESULTS[1])
    assert not any(draft.exists() for draft in drafts)


def test_a_full_disk_leaves_the_file_as_it_was(tmp_path):
    store = save_all(tmp_path, RESULTS[:1])
    before = contents(tmp_path)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
    try:
        with pytest.raises(InputError, match=r"cannot write .*\.json"):
            store.save(TARGET, RESULTS[1])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents(tmp_path) == before and not [*store.folder.rglob("*.tmp")]
    assert [*Store(tmp_path).load(TARGET).values()] == RESULTS[:1]


def test_cards_of_one_architecture_have_their_own_files(tmp_path):
    assert save_all(tmp_path, RESULTS).load(replace(TARGET, device="NVIDIA H200")) == {}


def replacing(old, new):
    return lambda text: text.replace(old, new)


@pytest.mark.parametrize(
    ("part", "damage", "reason"),
    [
        ("target", lambda text: text[:-40], "is damaged"),
        ("target", replacing('  "method"', '<<<<<<< HEAD\n  "method"'), ":4: it has a merge"),
        ("target", lambda text: "", "is damaged"),
        ("target", lambda text: "[]", "is not a target's file"),
        ("target", replacing('"format": 3', '"format": 4'), "needs a newer gemm-tuner"),
        ("result", lambda text: text[:-40], "is damaged"),
        ("result", lambda text: f"<<<<<<< HEAD\n{text}", "`gemm-tuner resolve` settles it"),
        ("result", lambda text: "[" * 100_000, "is damaged"),
        ("result", lambda text: "[]", "is damaged"),
        ("result", replacing('"search"', '"runs"'), "the key 'runs' is repeated"),
        ("result", replacing('"us": 8.0', '"us": NaN'), "finite number"),
        ("result", replacing('"runs"', '"with": {"new": 1}, "runs"'), "at problem.new"),
        ("result", replacing('"runs"', '"new": 1, "runs"'), "at new"),
        ("result", replacing("8x4x2", "-8x4x2"), "is not a problem"),
        ("result", replacing("8x4x2", "9x4x2"), "must be named fp16-NN-9x4x2.json"),
        ("result", replacing('"us": 8.0', '"us": 0'), "not a time"),
        ("target", replacing("13.1.0", "13.2.0"), "13.2.0 is missing"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_named_and_left_alone(tmp_path, part, damage, reason):
    store = save_all(tmp_path, RESULTS[:1])
    path = store.path(TARGET) if part == "target" else file_of(store)
    path.write_text(damaged := damage(path.read_text()))
    with pytest.raises(InputError, match=reason) as raised:
        store.save(TARGET, RESULTS[1])
    assert str(path) in str(raised.value) and path.read_text() == damaged
