"""Counts and ranges that other stored ranges serve, on a library with stepped times."""

import json
import re
import shutil

import pytest

from tests.cpp import ROOT
from tests.standins.gpu import TARGET
from tests.standins.library import MEDIUM, NARROW, WIDE, TiledLibrary
from tuner.core.errors import TunerError
from tuner.core.results.faults import Fault
from tuner.results.store import Store
from tuner.tuning.job import Job, JobError

LAYER = "name: up, in_features: 32, out_features: 16"


@pytest.fixture
def swept(monkeypatch):
    """The counts of each job that has run."""
    counts, run = [], Job.run

    def noting(job, backend):
        counts.append(job.label.split("@")[1].split(":")[0].split()[0])
        return run(job, backend)

    monkeypatch.setattr(Job, "run", noting)
    return counts


@pytest.fixture
def on(command, write_config, use_backend, swept):
    """Runs a command on the layer at those tokens."""
    use_backend(TiledLibrary(kernel_us=lambda x: 5 if x.n <= 16 else 500))

    def run(tokens, name, *flags, keys="", code=0):
        config = write_config(f"{{workspace: 4KiB, layers: [{{{LAYER}, tokens: {tokens}{keys}}}]}}")
        swept.clear()
        done = command(name, config, *flags, *["--effort", "quick"] * (name == "tune"))
        assert done.code == code, done.err
        return done

    return run


@pytest.fixture
def plans(tmp_path, import_file):
    """What the rendered table runs at each count."""

    def read(name="model"):
        rows = (
            row for x in import_file(tmp_path / f"generated/{name}.py").tables for row in x.rows
        )
        return {
            n: (row.steps and row.steps[0].kernel, vars(row.plan))
            for row in rows
            for n in range(row.first_tokens, row.last_tokens + 1)
        }

    return read


def stored(tmp_path):
    return sorted(str(key[0]).split("x")[1] for key in Store(tmp_path / "generated").load(TARGET))


@pytest.mark.parametrize(
    ("tokens", "counts"),
    [("1..16", range(1, 17)), ("11..22", range(11, 23)), ("[3, 12, 32]", [3, 12, 32])],
)
def test_counts_inside_a_range_render_from_it(on, plans, swept, tokens, counts):
    on("1..32", "tune")
    whole = plans()
    assert whole[12][0] and not whole[32][0]
    on(tokens, "render")
    assert plans() == {n: whole[n] for n in counts}
    assert "measured 0 problems" in on(tokens, "tune").err and not swept
    verified = json.loads(on(tokens, "verify", "--json", "--samples", 9).out)["problems"]
    assert {x["tokens"] for x in verified} <= {*counts} and len(verified) >= 3


def test_widening_measures_only_the_new_part_and_keeps_the_old_meanwhile(on, plans, swept):
    on("9..32", "tune")
    before = plans()
    assert "(up @1..8)" in on("1..65", "render", code=1).err
    assert "wholly or at some counts" in on("1..65", "render", "--allow-untuned").err
    assert plans() == before
    assert "Not tuned" in on("1..65", "report", "--format", "markdown").out

    assert "measured 1 problem; 0 already" in on("1..65", "tune").err
    assert swept == ["1..8", "33..64", "65"]
    assert plans().items() >= before.items() and [*plans()] == [*range(1, 66)]
    assert on("1..65", "tune") and not swept


def test_an_interrupted_range_resumes(on, plans, swept, monkeypatch, tmp_path):
    def failing(job, backend, run=Job.run):
        if job.key[0].first > 64:
            raise TunerError("the power went")
        return run(job, backend)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "run", failing)
        assert "1 problem could not be tuned" in on("1..300", "tune", code=1).err
    assert stored(tmp_path) == ["1..64"] and max(plans()) == 64
    on("1..300", "tune")
    assert swept == ["65..256", "257..300"] and max(plans()) == 300


def test_a_part_that_is_tuned_again_takes_over(on, plans, swept, use_backend, tmp_path):
    on("1..80", "tune", "--library-only")
    before = plans()
    use_backend(TiledLibrary(times={NARROW: 30.0, MEDIUM: 13.0, WIDE: 20.0}))
    assert "replaced" in on("1..8", "tune", "--retune").out and swept == ["1..8"]
    on("1..80", "render")
    assert [n for n, plan in plans().items() if plan != before[n]] == [*range(1, 9)]
    on("1..80", "tune", "--retune")
    assert swept == ["1..8", "9..64", "65..80"]
    assert stored(tmp_path) == ["1..8", "65..80", "9..64"]


def test_a_plan_found_wrong_in_a_part_is_gone_from_the_whole(on, plans, use_backend, swept):
    on("1..32", "tune", "--library-only")
    assert plans()[4][1]["tile"] == NARROW.tile
    use_backend(TiledLibrary(faults={NARROW: "does nothing"}))
    on("1..12", "tune", "--retune", "--library-only")
    on("1..32", "tune", "--library-only")
    assert not swept and plans()[4][1]["tile"] == MEDIUM.tile and max(plans()) == 32


def test_what_is_left_of_an_interval_keeps_the_count_of_its_times(on, tmp_path):
    on("1..32", "tune", "--library-only")
    on("13..32", "tune", "--retune", "--library-only")
    assert stored(tmp_path) == ["1..12", "13..32"]
    assert "the times are those at 18" in on("1..12", "explain", "up", "--tokens", 10).out


def test_a_budgeted_range_gives_way_to_full_results(on, plans, swept):
    on("1..80", "tune", "--budget", 1e-6)
    on("1..100", "tune")
    assert on("1..80", "tune") and not swept and plans()[12][0]


def test_after_a_merge_the_more_thorough_range_serves(on, command, plans, tmp_path):
    on("1..24", "tune", "--library-only", "--out", "other")
    on("1..64", "tune")
    assert command("merge", "other").code == 0
    on("1..16", "prune"), on("1..16", "render")
    assert stored(tmp_path) == ["1..64"] and plans()[12][0]


def test_a_crash_drops_only_the_intervals_that_have_the_plan(on, monkeypatch, tmp_path):
    def crashing(job, backend):
        raise JobError("it crashed", (Fault(job.key[0], MEDIUM, "", "it hung", crashed=True),))

    on("1..64", "tune", "--library-only")
    monkeypatch.setattr(Job, "run", crashing)
    assert "is withdrawn" in on("10..12", "tune", "--retune", code=1).err
    assert stored(tmp_path) == ["1..8", "19..20", "25..64"]


def test_a_counts_own_result_beats_an_interval_of_that_count(
    on, use_backend, tmp_path, import_file
):
    on("1..32", "tune")
    use_backend(TiledLibrary(times={NARROW: 1.0, MEDIUM: 13.0, WIDE: 20.0}))
    on("[1..17, 17]", "tune", "--library-only")
    on("[1..17, 17]", "render")
    module = import_file(tmp_path / "generated/model.py")
    assert module.find(module.tables[0], "up", 17).plan.tile == NARROW.tile


def test_classic_ids_never_go_missing_silently(on):
    on("1..16", "tune", keys=", passes: all")
    refused = on("12", "render", keys=", passes: all", code=1).err
    assert "up @12" in refused and "no classic ids" in refused and "not tuned" not in refused
    noted = on("12", "render", "--allow-untuned", keys=", passes: all").err
    assert "no classic ids for up" in noted and "take the default" not in noted


def test_a_range_that_is_tuned_in_part_can_be_looked_at(on):
    on("9..32", "tune")
    verified = json.loads(on("1..64", "verify", "--json", "--samples", 5, code=1).out)["problems"]
    assert [x["status"] for x in verified][-2:] == ["ok", "untuned"]
    assert "winner" in on("1..64", "explain", "up").out
    assert "at 40 tokens" in on("1..64", "explain", "up", "--tokens", 40, code=1).err


def test_pruning_keeps_a_range_that_serves_a_count(on, tmp_path):
    on("1..80", "tune")
    on("70", "prune")
    assert stored(tmp_path) == ["65..80"] and on("70", "render")


@pytest.mark.parametrize(
    ("tokens", "keys", "flags"),
    [("[1..32, 12]", "", ()), ("12", ", passes: all", ()), ("12", "", ("--retune",))],
)
def test_a_count_gets_its_own_search_where_that_is_asked_for(on, swept, tokens, keys, flags):
    on("1..32", "tune", keys=keys)
    on(tokens, "tune", *flags, keys=keys)
    assert {*swept} == {"12"}


def test_ranges_and_counts_of_one_run_share_their_measuring(command, write_config, on, swept):
    layers = (f"{{{LAYER}{i}, tokens: {x}}}" for i, x in enumerate(["7", "1..20", "10..40"]))
    layers = (x.replace(LAYER, "in_features: 32, out_features: 16, name: up") for x in layers)
    config = write_config(f"{{workspace: 4KiB, layers: [{', '.join(layers)}]}}")
    done = command("tune", config, "--effort", "quick")
    assert sorted(swept) == ["1..9", "10..40"] and "measured 3 problems" in done.err
    assert "measured 3 problems" in command("tune", config, "--effort", "quick", "--retune").err


def test_a_time_is_told_for_the_count_that_it_was_measured_at(on):
    on("1..32", "tune", "--library-only")
    told = on("12", "explain", "up").out
    assert "16x18x32" in told and "the times are those at 18" in told
    reports = [on(n, "report", "--format", "markdown").out for n in ("12", "18")]
    assert reports[0].count("≈") > reports[1].count("≈")
    assert "16x12..18x32" in on("12", "tune", "--library-only").out


def test_a_released_range_serves_too(command, write_config, plans, tmp_path):
    shutil.copytree(ROOT / "tests/formats/1/small/results", tmp_path / "generated/results")
    layer = "in_features: 64, out_features: 24, epilogue: bias_gelu, residual: true"
    found = []
    for tokens in ("1..8", "[2, 4..6]"):
        config = write_config(f"{{dtype: bf16, layers: [{{{layer}, tokens: {tokens}}}]}}")
        assert command("render", config).code == 0
        found.append(plans())
    assert found[1] == {n: found[0][n] for n in (2, 4, 5, 6)}


def test_it_forecasts_what_is_left_before_it_starts(on):
    def forecast(*arguments):
        before = on(*arguments).err.split("[1/")[0]
        return re.search(r"(\d+ problems?) to measure, which takes roughly (.*)|$", before).groups()

    assert forecast("1..704", "tune") == ("1 problem", "20 seconds")
    assert forecast("[1..712, 800]", "tune") == ("2 problems", "10 seconds")
    assert forecast("1..712", "tune") == (None, None)


def test_attention_is_tuned_beside_a_range(on, command, write_config):
    """Its tokens are its sequences times their length, which is none of its sizes."""
    on("1..8", "tune")
    sizes = "hidden_size: 16, heads: 2, batch_size: 2, seq_len: 4"
    config = write_config(f"{{layers: [{{name: b, {sizes}}}]}}", "attends.yaml")
    assert "b_scores" in command("render", config).err
    assert command("prune", config, "--dry-run").code == 0
    done = command("tune", config, "--effort", "quick")
    assert (done.code, "b_scores" in done.out) == (0, True)
    for name in ("render", "report", "verify"):
        assert command(name, config).code == 0
