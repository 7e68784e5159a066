"""What a sweep leaves out to save time, and that it still finds the winner."""

from dataclasses import replace

import pytest

from tests.standins.library import FAST, FIRST, H100, RECORDED, Library, recorded
from tests.standins.results import make_result
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import DEFAULT, Lt, is_ours
from tuner.core.problem import Problem
from tuner.core.results.coverage import Coverage
from tuner.core.results.result import Effort
from tuner.core.target import Conditions
from tuner.core.tokens import TokenRange
from tuner.tuning.job import Job
from tuner.tuning.measure.bench import open_bench, open_benches
from tuner.tuning.race import RACES, race
from tuner.tuning.ranges import sweep_range
from tuner.tuning.search.explore import Explorer
from tuner.tuning.sweep import sweep

SMALL = Problem.of(64, 4, 512, "T", dtype=DType.BF16)
READING_US, LIBRARY_US = 2, 8  # on the stand-in
SHORTLIST, ALL_WAVES = 16, 54


@pytest.fixture
def kernels_tried(use_backend):
    def run(microseconds, faults=(), **conditions):
        library = Library(kernel_us=lambda _: microseconds, faults=dict(faults))
        conditions = Conditions(workspace_bytes=4096, **conditions)
        both, alone = (
            sweep(SMALL, use_backend(library), conditions, library_only=x) for x in (False, True)
        )
        assert is_ours(both.winner.plan) == (microseconds < LIBRARY_US and not faults)
        return both.plans_tried - alone.plans_tried

    return run


@pytest.mark.parametrize(
    ("microseconds", "tried"),
    [
        (READING_US, SHORTLIST),
        (1.01 * READING_US, ALL_WAVES),
        (1.2 * LIBRARY_US, 36),
        (1.3 * LIBRARY_US, SHORTLIST),
    ],
)
def test_a_family_stops_at_the_floor_or_when_far_behind(kernels_tried, microseconds, tried):
    assert kernels_tried(microseconds) == tried


@pytest.mark.parametrize(
    "keywords", [{"faults": {"kernels": "does nothing"}}, {"cache": "warm"}, {"overlap": True}]
)
def test_a_time_that_proves_nothing_is_no_floor(kernels_tried, keywords):
    assert kernels_tried(READING_US, **keywords) == ALL_WAVES


@pytest.mark.parametrize(("kernel_us", "effort"), [(4, Effort.QUICK), (7.9, Effort.NORMAL)])
def test_an_outrun_library_gets_a_shorter_race(use_backend, monkeypatch, kernel_us, effort):
    sizes = []
    monkeypatch.setattr("tuner.tuning.sweep.race", lambda *x: sizes.append(x[1]) or race(*x))
    result = sweep(SMALL, use_backend(Library(kernel_us=lambda _: kernel_us)), Conditions())
    assert sizes == [RACES[effort], RACES[Effort.NORMAL]] and result.library.plan == FAST


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.name)
def test_a_similar_result_shortens_the_search_and_a_poor_one_does_no_harm(path):
    problem, library = recorded(path)

    def explore(*similar):
        explorer = Explorer(problem, H100, library, library.times.__getitem__)
        return explorer.explore(library.suggestions, Effort.NORMAL, similar)

    worst = max(library.times, key=library.times.get)
    cold, warm = explore(), explore(make_result(replace(problem, n=problem.n + 8), worst))
    assert len(warm) < len(cold) and warm[0] == cold[0]


def test_tune_starts_from_a_neighbours_winner(command, write_config, use_backend):
    """No walk reaches the plan, and the library suggests it only at the first count."""
    hidden, searched = Lt(algo=99), {}

    class Secretive(Library):
        def algorithms(self):
            return Library().algorithms()

        def time(self, plan, problem):
            searched.setdefault(plan, set()).add(problem.n)
            return super().time(plan, problem)

    def tune(tokens, *suggestions):
        use_backend(Secretive(Library().times | {hidden: 5.0}, [FIRST, *suggestions]))
        layer = f"{{name: x, in_features: 32, out_features: 16, tokens: {tokens}}}"
        assert command("tune", write_config(f"layers: [{layer}]")).code == 0

    tune(8, hidden)
    tune(12)
    assert 12 in searched[hidden]


def test_similar_results_are_the_nearest_on_each_side_within_a_doubling():
    results = [make_result(replace(SMALL, n=n)) for n in (3, 5, 8, 40)]
    results += [make_result(replace(SMALL, n=7, m=32))]
    results += [replace(make_result(replace(SMALL, n=12)), cut_short=True)]
    coverage = Coverage({result.key: result for result in results})
    found = {
        n: [x.problem.n for x in coverage.similar((replace(SMALL, n=n), Conditions()))]
        for n in (5, 6, 16, 17, 20)
    }
    assert found == {5: [3, 8], 6: [5, 8], 16: [8], 17: [], 20: [40]}


def test_each_job_looks_ahead_to_its_own_kernels_and_the_next_ones(
    command, write_config, use_backend
):
    compiler, told, unforeseen = use_backend(Library(kernel_us=lambda _: 2)).compiler, [], []
    compiler.look_ahead = lambda kernels: told.append({*kernels})
    compiler.start = lambda kernels: unforeseen.extend({*kernels} - told[-1])
    layers = "[{name: x, in_features: 512, out_features: 64, tokens: [1, 4]}]"
    assert command("tune", write_config(f"layers: {layers}")).code == 0
    assert [{kernel.tokens for kernel in each} for each in told] == [{1, 4}, {1}]
    assert not unforeseen


@pytest.mark.parametrize("keywords", [{}, {"residual": True}, {"ldc": 24}])
def test_one_right_output_serves_every_smaller_count_and_still_shows_faults(use_backend, keywords):
    backend = use_backend(Library(faults={FAST: "skips the last row"}))
    largest, compared, compare = Problem.of(16, 9, 32, "T", **keywords), [], backend.probes.compare
    backend.probes.compare = lambda p, *rest: compared.append(p.n) or compare(p, *rest)
    with open_benches(backend, largest, Conditions(workspace_bytes=4096)) as benches:
        with benches(largest) as bench:
            bench.check.keep_output(DEFAULT)
        for n in (4, 7):
            with benches(replace(largest, n=n)) as bench:
                assert bench.check.exact(FIRST) is None and n not in compared
                assert "outputs are wrong" in bench.check.exact(FAST)


def test_a_wrong_output_is_not_kept(use_backend):
    backend = use_backend(Library(faults={FAST: "skips the last row"}))
    problem = Problem.of(16, 9, 32, "T")
    with open_benches(backend, problem, Conditions(workspace_bytes=4096)) as benches:
        with benches(problem) as bench:
            bench.check.keep_output(FAST)
        with benches(problem) as bench:
            assert bench.check.exact(FAST)


def test_a_gates_product_cannot_be_left_over_from_another_plan(use_backend):
    backend = use_backend(Library(faults={FAST: "does nothing"}, kernel_us=lambda _: 3))
    problem = Problem.of(16, 9, 320, "T", epilogue=Epilogue.SWIGLU, dtype=DType.BF16)
    with open_bench(backend, problem, Conditions(workspace_bytes=1 << 16)) as bench:
        assert bench.check.exact(DEFAULT) is None and bench.check.exact(FAST)


def test_the_card_is_not_measured_for_a_next_job_of_another_type(use_backend, monkeypatch):
    backend, measured = use_backend(Library(kernel_us=lambda _: 2)), set()
    monkeypatch.setattr(
        "tuner.tuning.requests.measure_card", lambda _, p: measured.add(p.dtype) or H100
    )
    other = Job((Problem.of(64, 4, 512, "T"), Conditions()), "", Effort.QUICK)
    Job((SMALL, Conditions(workspace_bytes=4096)), "", Effort.QUICK, then=other).run(backend)
    assert measured == {DType.BF16}


@pytest.mark.parametrize(("budget", "first"), [(None, "a kernel"), (1000, "a race")])
def test_on_a_budget_the_library_races_before_any_wait_for_the_compiler(
    use_backend, monkeypatch, budget, first
):
    backend, events = use_backend(Library(kernel_us=lambda _: 2)), []
    load = backend.compiler.load
    backend.compiler.load = lambda kernel: events.append("a kernel") or load(kernel)
    monkeypatch.setattr("tuner.tuning.sweep.race", lambda *x: events.append("a race") or race(*x))
    result = sweep(SMALL, backend, Conditions(workspace_bytes=4096), budget=budget)
    assert events[0] == first and is_ours(result.winner.plan)


def test_wrong_plans_that_lead_a_stretch_do_not_crowd_out_the_right_one(use_backend):
    even, odd, *wrong, right = (Lt(algo=66, tile=64, cluster=2, option=i) for i in range(5))

    class Fickle(Library):
        def resolve(self, plan, p):
            return plan if isinstance(plan, Lt) else (even, odd)[p.n // 5 % 2]

    library = Fickle(
        times={even: 10.0, odd: 10.0, wrong[0]: 5.0, wrong[1]: 5.1, right: 7.0},
        suggestions=[even, *wrong, right],
        tiles={64: (64, 64)},
        faults=dict.fromkeys(wrong, "skips the last row"),
    )
    tokens = TokenRange(Problem.of(16, 192, 32, "T"), first=129)
    result = sweep_range(tokens, use_backend(library), Conditions(workspace_bytes=4096))
    assert [x.winner.plan for x in result.intervals] == [right]
