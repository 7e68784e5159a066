"""Branches that change one output folder, merged by real git."""

import json
import shutil
from itertools import product

import pytest

from tests import cpp
from tests.cli.repository import git
from tests.standins.gpu import TARGET
from tests.standins.library import Library
from tuner.core.results.faults import Fault
from tuner.results.sources import winning_kernels
from tuner.results.store import Store

LAYER = "- {name: layer%d, in_features: 64, out_features: %d, tokens: 2, dtype: bf16}\n"


class Project:
    """Two configs in one folder. Each layer is known by its width, and is won by a kernel."""

    def __init__(self, folder, command, use_backend):
        self.folder, self.command, self.use_backend = folder, command, use_backend

    def run(self, *words, code=0):
        done = self.command(*words)
        assert done.code == code, done.err
        return done

    def git(self, *words, **keywords):
        return git(self.folder, *words, **keywords)

    def write(self, name, widths):
        (self.folder / f"{name}.yaml").write_text("".join(LAYER % (x, x) for x in widths))

    def widths(self, name):
        layers = json.loads(self.run("shapes", f"{name}.yaml", "--json").out)
        return [layer["m"] for layer in layers]

    def tune(self, name, *flags, favoured=1):
        self.use_backend(Library(kernel_us=lambda x: 3 if x.tiles == favoured else 5))
        self.run("tune", f"{name}.yaml", "--effort", "quick", *flags)

    def commit(self):
        self.git("add", "--all"), self.git("commit", "--allow-empty", "-m.")

    def winners(self):
        results = Store(self.folder / "generated").load(TARGET).values()
        return {x.problem.m: [kernel.source for kernel in winning_kernels(x)] for x in results}

    def conflicts(self):
        return self.git("diff", "--name-only", "--diff-filter=U").split()

    def branch_off(self, name, work):
        self.git("checkout", "-b", name, "main")
        work()
        self.commit()

    def branch(self, name, work):
        self.branch_off(name, work)
        return self.winners()

    def is_settled(self):
        self.run("render", *sorted(self.folder.glob("*.yaml")), "--check")
        return not self.conflicts() and not self.git("diff", "--name-only")


@pytest.fixture
def project(tmp_path, command, use_backend):
    project = Project(tmp_path, command, use_backend)

    def build(folder):
        project.write("one", [32, 40, 48]), project.write("two", [56, 64])
        project.tune("one"), project.tune("two")
        project.write("one", [32, 40])  # so 48 is there for either side to prune
        project.run("render", "one.yaml")
        shutil.copytree(tmp_path, folder / "files")

    shutil.copytree(cpp.once("git project", build) / "files", tmp_path, dirs_exist_ok=True)
    project.git("init", "-b", "main"), project.commit()
    return project


def doing(project, name, steps, new):
    def work():
        if "add" in steps:
            project.write(name, [*project.widths(name), new])
            project.tune(name)
        if "retune" in steps:
            project.tune(name, "--retune", favoured=2)
        if "prune" in steps:
            project.write(name, project.widths(name)[1:])
            project.tune(name, "--prune")

    return work


WORK = "add", "retune", "prune", "add retune prune"


@pytest.mark.parametrize(("ours", "theirs"), [*product(WORK, WORK)])
def test_work_on_different_problems_merges_with_no_conflict(project, ours, theirs):
    before = project.winners()
    second = project.branch("theirs", doing(project, "two", theirs, 72))
    first = project.branch("ours", doing(project, "one", ours, 80))
    project.git("merge", "theirs")
    wanted = {x: first[x] for x in project.widths("one")}
    wanted |= {x: second[x] for x in project.widths("two")}
    assert (first[40] != before[40]) == ("retune" in ours) and all(wanted.values())
    unpruned = {} if "prune" in ours + theirs else {48: before[48]}
    assert project.winners() == wanted | unpruned and project.is_settled()


@pytest.mark.parametrize("how", ["merge", "rebase", "cherry-pick", "squash"])
@pytest.mark.parametrize("theirs", ["retune", "add", "prune"])
def test_one_command_settles_work_on_the_same_problems(project, how, theirs):
    def our_work():
        project.tune("one", "--retune", "--effort", "normal", favoured=3)

    second = project.branch("theirs", doing(project, "one", theirs, 72))
    first = project.branch("ours", our_work)
    words = ["merge", "--squash"] if how == "squash" else [how]
    project.git(*words, "theirs", succeeds=False)
    project.run("resolve")
    # The more thorough search wins, and what either side added or pruned is as it left it.
    wanted = {x: first.get(x) or second[x] for x in second} | {32: first[32]}
    assert project.winners() == wanted and project.is_settled()
    project.git("commit", "--allow-empty", "-m.")


@pytest.mark.parametrize("how", ["merge", "merge; commit --allow-empty -m.", "rebase", "squash"])
@pytest.mark.parametrize("other", ["pruning", "using"])
def test_a_result_that_one_side_pruned_and_the_other_came_to_use_is_restored(project, how, other):
    before = project.winners()
    project.branch("pruning", lambda: project.run("prune"))
    project.branch("using", lambda: (project.write("three", [48]), project.tune("three")))
    project.git("checkout", "using" if other == "pruning" else "pruning")
    first, *later = how.replace("squash", "merge --squash").split(";")
    project.git(*first.split(), other)
    for words in later:
        project.git(*words.split())
    assert "gemm-tuner resolve" in project.run("render", "three.yaml", code=1).err
    project.run("resolve")
    assert project.winners() == before and project.is_settled()


def test_a_complete_search_that_one_side_pruned_beats_the_others_brief_one(project):
    def tune(tokens, *flags):
        layer = LAYER.replace("tokens: 2", f"tokens: {tokens}") % (88, 88)
        (project.folder / "three.yaml").write_text(layer)
        project.tune("three", *flags)

    def forget():
        (project.folder / "three.yaml").unlink()
        project.run("prune", "--forget", "three")

    def use():
        (project.folder / "four.yaml").write_text((project.folder / "three.yaml").read_text())
        project.run("render", "four.yaml")

    tune("1..4"), project.commit()
    project.branch_off("theirs", lambda: (forget(), tune("1..8", "--budget", 1e-6)))
    project.branch_off("ours", use)
    project.git("merge", "theirs", succeeds=None)
    project.run("resolve")
    results = Store(project.folder / "generated").load(TARGET).values()
    assert {x.range.last: x.cut_short for x in results if hasattr(x, "range")} == {
        4: False,
        8: True,
    }


@pytest.mark.parametrize("is_committed", [False, True])
def test_work_that_was_staged_since_the_merge_is_kept(project, is_committed):
    project.branch("theirs", doing(project, "two", "add", 72))
    project.branch("ours", doing(project, "one", "add", 80))
    project.git("merge", "theirs", "--commit" if is_committed else "--no-commit")
    project.write("three", [88]), project.tune("three"), project.git("add", "--all")
    before = project.winners()
    project.run("resolve")
    assert project.winners() == before and project.is_settled()


def test_a_crash_that_one_side_has_cleared_stays_cleared(project):
    store = Store(project.folder / "generated")
    (result,) = (x for x in store.load(TARGET).values() if x.problem.m == 32)
    crash = Fault(result.problem, result.winner.plan, "a plan", "it hung", crashed=True)
    store.save(TARGET, faults=[crash]), project.commit()
    project.branch("theirs", lambda: store.save(TARGET, result, pardoned=[crash]))
    project.branch("ours", doing(project, "two", "add", 72))
    project.git("merge", "theirs")
    project.run("resolve")
    assert 32 in project.winners() and not [*store.read(TARGET).faults]


def test_a_plan_that_one_branch_found_wrong_wins_on_neither(project):
    def finding():
        project.use_backend(Library(kernel_us=lambda x: 1, faults={"kernels": "does nothing"}))
        project.run("verify", "one.yaml", "--only", "layer32", code=1)

    project.branch("theirs", finding)
    project.branch("ours", lambda: project.tune("one", "--retune", "--effort", "normal"))
    project.git("merge", "theirs", succeeds=None)
    project.run("resolve")
    assert 32 not in project.winners() and 40 in project.winners()


def test_a_config_that_one_side_dropped_stays_gone(project):
    def dropping():
        (project.folder / "two.yaml").unlink()
        project.run("prune", "--forget", "two")

    project.branch("theirs", dropping)
    project.branch("ours", lambda: project.tune("two", "--retune", favoured=2))
    project.git("merge", "theirs", succeeds=False)
    project.run("resolve")
    assert project.is_settled() and not [*project.folder.glob("generated/*two*")]


def test_uncommitted_results_and_the_users_own_files_are_left_as_they_are(project):
    def work(favoured):
        project.tune("one", "--retune", favoured=favoured)
        (project.folder / "generated/notes.txt").write_text(str(favoured))

    project.branch("theirs", lambda: work(2)), project.branch("ours", lambda: work(3))
    project.write("three", [88]), project.tune("three")
    project.git("merge", "theirs", succeeds=False)
    project.run("resolve")
    assert 88 in project.winners() and project.conflicts() == ["generated/notes.txt"]


def test_a_config_in_conflict_comes_first_and_nothing_is_touched(project):
    project.branch("theirs", doing(project, "one", "add", 72))
    project.branch("ours", doing(project, "one", "add", 80))
    project.git("merge", "theirs", succeeds=False)
    before = project.conflicts()
    assert "one.yaml" in project.run("resolve", code=2).err and project.conflicts() == before
    project.write("one", [32, 40, 72, 80]), project.git("add", "one.yaml")
    project.run("resolve")
    assert {72, 80} <= project.winners().keys() and project.is_settled()


def test_a_branch_that_is_still_in_format_2_merges_with_one_that_has_migrated(tmp_path, command):
    project, sample = Project(tmp_path, command, None), cpp.ROOT / "tests/formats/2"
    shutil.copytree(sample / "results", tmp_path / "generated/results")
    shutil.copy(sample / "model.yaml", tmp_path)
    (path,) = tmp_path.glob("generated/results/*.json")
    whole, content = Store(tmp_path / "generated").load_all(), json.loads(text := path.read_text())
    path.write_text(json.dumps(content | {"results": content["results"][1:]}))
    project.git("init", "-b", "main"), project.commit()
    project.branch("theirs", lambda: path.write_text(text))
    project.branch("ours", lambda: project.run("merge", "generated"))
    project.git("merge", "theirs", succeeds=False)
    project.run("resolve", "model.yaml")
    assert Store(tmp_path / "generated").load_all() == whole and project.is_settled()


def test_resolve_needs_a_merge(project):
    assert "no conflict" in project.run("resolve", code=2).err


def test_an_emptied_file_is_deleted_once_no_branch_is_likely_to_have_it(project, monkeypatch):
    project.run("prune")
    (path,) = project.folder.glob("generated/results/*/*-48x*")
    project.commit(), project.run("prune")
    assert path.read_text() == ""
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00")
    project.git("checkout", "--orphan", "old"), project.commit(), project.run("prune")
    assert not path.exists()


def test_diff_says_what_changed(project, tmp_path):
    shutil.copytree(tmp_path / "generated", tmp_path / "before")
    assert project.run("diff", "HEAD").out == "No winner or time has changed since HEAD.\n"
    project.write("one", [32, 40, 72])
    project.tune("one", "--prune")
    project.tune("one", "--retune", "--only", "layer32", favoured=2)
    project.use_backend(Library(kernel_us=lambda x: {56: 3.6, 64: 3.1}[x.m] if x.tiles == 1 else 5))
    project.run("tune", "two.yaml", "--retune", "--effort", "quick")
    lines = project.run("diff", "HEAD").out.splitlines()
    assert [x.partition(":")[0].strip() for x in lines[1:]] == [
        *("Another winner", "one.layer32, bf16 TN 32x2x64"),
        *("Slower", "two.layer56, bf16 TN 56x2x64"),
        *("New", "one.layer72, bf16 TN 72x2x64"),
        *("Gone", "bf16 TN 48x2x64"),
    ]
    assert lines[4].endswith("(3.60 us, 2.78x); was 3.00 us, 3.33x")
    assert project.run("diff", "before").out.splitlines() == lines
    assert "neither a folder" in project.run("diff", "nowhere", code=2).err
