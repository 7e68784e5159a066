"""Format 3: a file for each result, with the headers stored once."""

import json
import shutil
from dataclasses import replace

import pytest

from tests import cpp, matrix
from tests.kernels import awkward_results
from tests.standins.gpu import TARGET
from tests.standins.results import make_result
from tuner.config import load_config
from tuner.core.errors import InputError
from tuner.core.files import write_if_changed
from tuner.core.results.coverage import Coverage, parts_of
from tuner.core.results.faults import Faults
from tuner.core.results.result import RangeResult, Result
from tuner.results import subjects, target_folder
from tuner.results.sources import winning_kernels
from tuner.results.store import Store
from tuner.results.target_folder import Knowledge


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return awkward_results(tmp_path_factory.mktemp("awkward"))


@pytest.fixture
def saved(results, tmp_path):
    (store := Store(tmp_path / "generated")).save(TARGET, *results.values())
    return store.path(TARGET)


def loaded(path):
    return Store(path.parent.parent).load(TARGET)


def test_every_kind_of_problem_comes_back_from_its_words(tmp_path):
    for config in (matrix.write_config(tmp_path, every=3), cpp.ROOT / "tests/awkward.yaml"):
        model = load_config(config)
        for key in {(call.subject, model.conditions.at(call.problem)) for call in model.calls}:
            assert subjects.read(*json.loads(json.dumps(subjects.spell(*key)))) == key


def files_of(path):
    return sorted(path.with_suffix("").glob("*.json"))


def test_kernels_and_pieces_come_back_with_their_sources(results, saved):
    def sources(found):
        kernels = (x for result in found.values() for x in winning_kernels(result))
        return {x.name: x.source for x in kernels}

    assert loaded(saved) == results and sources(loaded(saved)) == sources(results)
    assert len(files_of(saved)) == len(results)


def test_each_header_is_stored_once(saved):
    stems = [x.stem.rpartition("_")[0] for x in saved.parent.glob("kernels/*.cuh")]
    assert len(stems) == len({*stems}) and {"primitives", "pipeline", "small_batch"} <= {*stems}


def test_a_loser_is_kept_by_its_parameters_alone(results, tmp_path):
    ours = next(x for x in results.values() if isinstance(x, Result))
    loser = replace(make_result(ours.problem), runners_up=(ours.winner,))
    (store := Store(tmp_path)).save(TARGET, loser)
    (text,) = (path.read_text() for path in files_of(store.path(TARGET)))
    assert Store(tmp_path).load(TARGET) == {loser.key: loser} and '"threads"' in text
    assert "struct" not in text and not (store.folder / "kernels").exists()


@pytest.mark.parametrize("out", ["generated", "benchmarks/generated"])
def test_each_shipped_outcome_has_one_line(out):
    store = Store(cpp.ROOT / out)
    for target, results in store.load_all().items():
        lines = (x for path in files_of(store.path(target)) for x in path.read_text().splitlines())
        heads = [x for x in lines if '"runs"' in x and '"us"' in x and '"default_us"' in x]
        assert len(heads) == sum(len(result.outcomes) for result in results.values())
        assert max(map(len, heads)) < 250


def test_what_is_shipped_is_small():
    files = [x for x in (cpp.ROOT / "generated").rglob("*") if x.is_file() and x.suffix != ".pyc"]
    assert len(files) < 250 and sum(x.stat().st_size for x in files) < 2_500_000
    assert (cpp.ROOT / "generated/llama3_8b.py").stat().st_size < 60_000


def test_a_checkout_with_crlf_reads_the_same(results, saved):
    for path in (x for x in saved.parent.rglob("*") if x.is_file()):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert loaded(saved) == results


def test_only_explain_and_report_need_the_evidence(saved, command, results, tmp_path):
    config = next(tmp_path.parent.glob("awkward*/model.yaml"))
    assert command("render", config).code == 0
    for path in files_of(saved):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"evidence": None}))
    assert command("render", config, "--check").code == 0
    for done in (command("explain", config, "small0"), command("report", config)):
        assert done.code == 2 and "the evidence for" in done.err


def test_a_file_copied_alone_names_what_it_lacks(saved, command, tmp_path):
    shutil.copy(saved, tmp_path / "theirs.json")
    done = command("merge", "theirs.json", "--out", "elsewhere")
    assert done.code == 2 and f"{TARGET.name} is missing" in done.err
    shutil.copytree(saved.with_suffix(""), tmp_path / TARGET.name)
    done = command("merge", "theirs.json", "--out", "elsewhere")
    assert done.code == 2 and ".cuh is missing" in done.err


def test_tidying_removes_what_nothing_needs_but_headers_and_the_users_files(saved):
    (note := saved.with_suffix("") / "mine.txt").write_text("")
    store = Store(saved.parent.parent)
    with store.locked():
        store.replace(TARGET, Knowledge({}, Faults()))
        store.tidy()
        assert [*note.parent.glob("[!.]*")] == [note]
        note.unlink()
        store.tidy()
    assert [x.name for x in store.folder.glob("[!.]*")] == ["kernels"]


def test_a_save_that_stops_at_any_file_leaves_every_count_a_result(results, tmp_path, monkeypatch):
    whole = next(x for x in results.values() if isinstance(x, RangeResult))
    (part,) = parts_of(replace(whole, plans_tried=9), whole.intervals[:1])
    seen = []

    def watched(path, text):
        write_if_changed(path, text)
        portions = Coverage(Store(tmp_path).load(TARGET)).portions(whole.range, whole.conditions)
        seen.append([x.source and x.source.plans_tried for x in portions])

    Store(tmp_path).save(TARGET, whole)
    monkeypatch.setattr(target_folder, "write_if_changed", watched)
    Store(tmp_path).save(TARGET, part)
    assert seen[0] == [3] and seen[-1] == [9, 3] and all(map(all, seen))


def test_a_newer_launch_is_named_as_such(saved):
    path = next(x for x in files_of(saved) if '"version": 1' in x.read_text())
    path.write_text(path.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(InputError, match="a launch of version 99, which needs a newer"):
        loaded(saved)
