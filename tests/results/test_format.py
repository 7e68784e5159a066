"""Format 2: a file for a reviewer, with sources and evidence beside it."""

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
from tuner.core.plan import kernels_of
from tuner.results import store as store_module
from tuner.results import subjects
from tuner.results.store import Store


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
        for key in {(call.subject, model.conditions) for call in model.calls}:
            assert subjects.read(*json.loads(json.dumps(subjects.spell(*key)))) == key


def test_kernels_and_pieces_come_back_with_their_sources(results, saved):
    def sources(found):
        kernels = (x for result in found.values() for p in result.plans for x in kernels_of(p))
        return {x.name: (x.template, x.instance) for x in kernels}

    assert loaded(saved) == results and sources(loaded(saved)) == sources(results)


def test_each_shipped_outcome_has_one_short_line():
    store = Store(cpp.ROOT / "generated")
    for target, results in store.load_all().items():
        lines = store.path(target).read_text().splitlines()
        heads = [x for x in lines if '"runs"' in x and '"us"' in x and '"default_us"' in x]
        assert len(heads) == sum(len(result.outcomes) for result in results.values())
        # A headline is never broken, and that of an experts layer describes two products.
        of_experts = {x for x in heads if "; down: " in x}
        assert [x for x in lines if len(x) >= (250 if x in of_experts else 200)] == []


def test_a_source_compiles_as_it_lies(saved, tmp_path):
    source = min(saved.with_suffix("").glob("kernels/small_batch_*.cu"))
    cpp.nvcc("-arch=sm_90", "-DGEMM_TUNED_KERNEL=__global__", "--ptx", source, "-o", tmp_path / "x")


def test_a_checkout_with_crlf_reads_the_same(results, saved):
    for path in (x for x in saved.parent.rglob("*") if x.is_file()):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert loaded(saved) == results


def test_only_explain_and_report_need_the_evidence(saved, command, results, tmp_path):
    config = next(tmp_path.parent.glob("awkward*/model.yaml"))
    assert command("render", config).code == 0
    (saved.with_suffix("") / "evidence.json").unlink()
    assert command("render", config, "--check").code == 0
    for done in (command("explain", config, "small0"), command("report", config)):
        assert done.code == 2 and "the evidence for" in done.err


def test_a_file_copied_alone_names_what_it_lacks(saved, command, tmp_path):
    shutil.copy(saved, tmp_path / "theirs.json")
    done = command("merge", "theirs.json", "--out", "elsewhere")
    assert done.code == 2 and "together with the folder of its name" in done.err
    assert "0 new, 0 replaced" in command("merge", "theirs.json").out


def test_a_save_removes_the_sources_that_nothing_needs_and_no_others(results, saved):
    (note := saved.with_suffix("") / "kernels/mine.cu").write_text("")
    store = Store(saved.parent.parent)
    with store.locked():
        store.replace(TARGET, {(plain := make_result(next(iter(results))[0])).key: plain})
        assert [*note.parent.iterdir()] == [note]
        note.unlink()
        store.replace(TARGET, {})
    assert not [*store.folder.glob("[!.]*")]


def test_a_save_that_stops_at_any_file_leaves_the_old_results_or_the_new(
    results, tmp_path, monkeypatch
):
    first, second = [x for x in results.values() if hasattr(x, "problem")][:2]
    old = {first.key: first}
    new = {first.key: replace(make_result(first.problem), plans_tried=9), second.key: second}
    seen = []

    def watched(path, text):
        write_if_changed(path, text)
        seen.append(Store(tmp_path).load(TARGET))

    Store(tmp_path).save(TARGET, first)
    monkeypatch.setattr(store_module, "write_if_changed", watched)
    Store(tmp_path).save(TARGET, *new.values())
    assert seen[0] == old and seen[-1] == new and all(x in (old, new) for x in seen)


def test_a_newer_launch_is_named_as_such(saved):
    saved.write_text(saved.read_text().replace('"version": 1', '"version": 99'))
    with pytest.raises(InputError, match="a launch of version 99, which needs a newer"):
        loaded(saved)
