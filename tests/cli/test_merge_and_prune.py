import shutil
from dataclasses import replace
from itertools import permutations

import pytest

from tests.cpp import ROOT
from tests.standins.gpu import TARGET
from tests.standins.library import FIRST, SPLIT
from tests.standins.results import make_result
from tuner.core.plans.plan import DEFAULT
from tuner.core.problem import Problem
from tuner.core.results.result import Effort, Reject
from tuner.results.store import Store

OTHER = replace(TARGET, device="Other")
A, B, C, D = (make_result(Problem.of(m, 2, 2)) for m in (1, 2, 3, 4))
THOROUGH = replace(make_result(A.problem, FIRST), effort=Effort.EXHAUSTIVE)
SAFE = replace(make_result(B.problem, SPLIT, default_is_wrong=True), effort=Effort.QUICK)
B = make_result(B.problem, DEFAULT)
MACHINES = {
    "one": {TARGET: [A, B, C]},
    "two": {TARGET: [THOROUGH, make_result(C.problem, FIRST)], OTHER: [A]},
    "three": {TARGET: [replace(THOROUGH, cut_short=True), SAFE, D]},
}


@pytest.fixture
def machines(tmp_path):
    for name, targets in MACHINES.items():
        for target, results in targets.items():
            Store(tmp_path / name).save(target, *results)


def contents(folder):
    return {x.relative_to(folder): x.read_bytes() for x in folder.rglob("*.json")}


def test_any_order_and_grouping_gives_the_same_files(machines, command, tmp_path):
    assert command("merge", *MACHINES, "--out", "all").code == 0
    merged = Store(tmp_path / "all").load_all()
    assert len(merged[TARGET]) == 4 and [*merged[OTHER].values()] == [A]
    assert (merged[TARGET][A.key], merged[TARGET][B.key]) == (THOROUGH, SAFE)
    for order in permutations(MACHINES):
        for source in (*order, order[0]):
            command("merge", f"{source}/results", "--out", "".join(order))
        assert contents(tmp_path / "".join(order)) == contents(tmp_path / "all")


def test_a_plan_that_crashed_does_not_come_back(machines, command, tmp_path):
    crash = Reject(THOROUGH.winner.plan, "", "it hung", crashed=True)
    Store(tmp_path / "one").save(TARGET, wary := replace(A, rejects=(crash,)))
    command("merge", "two", "--out", "one")
    assert Store(tmp_path / "one").load(TARGET)[A.key] == wary


def test_it_says_when_it_has_migrated(command, tmp_path):
    shutil.copytree(ROOT / "tests/formats/2/results", tmp_path / "generated/results")
    assert command("merge", "generated").out.endswith("kept, and migrated to format 3\n")
    assert command("merge", "generated").out.endswith("kept\n")


def test_a_file_may_have_any_name(machines, command, tmp_path):
    Store(tmp_path / "three").path(TARGET).rename(tmp_path / "three/results/theirs.txt")
    done = command("merge", "three/results/theirs.txt", "--out", "one")
    assert done.out == f"{TARGET.name}: 1 new, 1 replaced, 2 kept\n"


@pytest.mark.parametrize(
    ("bad", "reason"),
    [("bad.json", "is damaged"), ("empty", "has no results"), ("gone", "cannot read")],
)
def test_one_bad_source_changes_nothing(machines, command, tmp_path, bad, reason):
    (tmp_path / "bad.json").write_text("{")
    (tmp_path / "empty").mkdir()
    before = contents(tmp_path / "one")
    done = command("merge", "two", bad, "--out", "one")
    assert done.code == 2 and reason in done.err and contents(tmp_path / "one") == before


def test_prune(command, write_config, use_backend, tmp_path):
    def stored():
        targets = Store(tmp_path / "generated").load_all()
        return {x.device: sorted(key[0].m for key in results) for x, results in targets.items()}

    first = write_config("[{name: a, m: 1, n: 2, k: 2}, {m: 2, n: 2, k: 2}]", "first.yaml")
    second = write_config("[{m: 3, n: 2, k: 2}]", "second.yaml")
    Store(tmp_path / "generated").save(OTHER, B, D)
    Store(tmp_path / "generated").save(replace(TARGET, device="Retired"), D)
    use_backend()
    command("tune", first, second)
    assert len(stored()) == 3

    done = command("tune", first, second, "--prune", "--only", "a")
    assert stored() == {"Other": [2], TARGET.device: [1, 2, 3]}
    assert "pruned 1 result of retired" in done.err
    first.write_text(f"targets: stand-in\nlayers: {first.read_text()}")
    assert "nothing was pruned" in command("tune", first, "--prune").err and len(stored()) == 2
    first.write_text(first.read_text().replace("stand-in", TARGET.name))
    command("tune", first, "--prune")
    assert stored() == {TARGET.device: [1, 2, 3]}
    assert command("prune", "--forget", "second").code == 0
    assert stored() == {TARGET.device: [1, 2]} and not [*tmp_path.glob("generated/*second*")]
    assert [x.name for x in tmp_path.glob("generated/results/*.json")] == [f"{TARGET.name}.json"]


@pytest.fixture
def shared(command, write_config, use_backend, tmp_path):
    """Two configs that are tuned into one folder."""
    use_backend()
    for name, m in (("mine", 1), ("theirs", 2)):
        assert command("tune", write_config(f"[{{m: {m}, n: 2, k: 2}}]", f"{name}.yaml")).code == 0
    return lambda: sorted(key[0].m for key in Store(tmp_path / "generated").load(TARGET))


def test_pruning_with_one_config_keeps_the_others_results(shared, command, write_config):
    write_config("[{m: 5, n: 2, k: 2}]", "mine.yaml")
    assert command("prune", "mine.yaml").code == 0 and shared() == [2]


@pytest.mark.parametrize("mishap", ["moved", "mistyped", "unrecorded"])
def test_a_config_that_cannot_be_read_stops_the_pruning(shared, command, tmp_path, mishap):
    if mishap == "moved":
        (tmp_path / "theirs.yaml").rename(tmp_path / "theirs.yml")
    elif mishap == "mistyped":
        (tmp_path / "theirs.yaml").write_text("- {a typo")
    else:
        (tmp_path / "generated/.theirs.config").unlink()
    for words in (["prune"], ["tune", "--prune"]):
        done = command(*words, "mine.yaml")
        assert done.code == 2 and "theirs" in done.err and shared() == [1, 2]
    if mishap == "moved":
        assert command("prune", "theirs.yml").code == 0 and shared() == [1, 2]
    assert command("prune", "--forget", "theirs").code == 0 and shared() == [1]


@pytest.mark.parametrize(("name", "words"), [("other", "it has mine, theirs"), ("mine", "also")])
def test_only_a_known_config_can_be_forgotten(shared, command, name, words):
    done = command("prune", "mine.yaml", "--forget", name)
    assert done.code == 2 and words in done.err and shared() == [1, 2]


def test_a_folder_that_knows_no_config_is_not_pruned(shared, command, tmp_path):
    assert command("merge", "generated", "--out", "joined").code == 0
    done = command("prune", "--out", "joined")
    assert done.code == 2 and "no config has been rendered" in done.err
    assert len(Store(tmp_path / "joined").load(TARGET)) == 2


def test_a_mistyped_folder_is_neither_pruned_nor_made(shared, command, tmp_path):
    done = command("prune", "mine.yaml", "--out", "generate")
    assert done.code == 2 and "--out" in done.err and not (tmp_path / "generate").exists()


def test_a_config_that_was_never_tuned_can_be_forgotten(command, write_config, tmp_path):
    config = write_config("[{m: 1, n: 2, k: 2}]", "old.yaml")
    assert command("render", config, "--allow-untuned").code == 0
    assert command("prune", "--forget", "old").code == 0
    assert not [*tmp_path.glob("generated/*old*")]
