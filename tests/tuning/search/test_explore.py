import math
from dataclasses import replace

import pytest

from tests.standins.library import H100, RECORDED, Library, recorded
from tuner.core.plans.plan import Lt
from tuner.core.plans.space import Algorithm
from tuner.core.problem import Problem
from tuner.core.results.result import Effort
from tuner.tuning.search.cost import predict_us, waves
from tuner.tuning.search.explore import Explorer

PROBLEM = Problem.of(4096, 200, 4096, "T")


def explore(problem, library, effort=Effort.NORMAL, **keywords):
    explorer = Explorer(problem, H100, library, library.times.__getitem__, **keywords)
    return explorer.explore(library.suggestions, effort)


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.name)
def test_the_search_finds_the_best_of_a_recorded_sweep(path):
    problem, library = recorded(path)
    best = min(library.times.values())
    assert min(map(library.times.get, library.suggestions)) > 1.05 * best
    for effort, regret, most_timed in ((Effort.QUICK, 1.01, 200), (Effort.NORMAL, 1, 700)):
        ranking = explore(problem, library, effort)
        assert library.times[ranking[0]] <= regret * best
        assert len(ranking) <= most_timed
        assert all(plan.reduction == 2 for plan in ranking if plan.split_k > 1)


def test_a_nearly_empty_last_wave_costs_a_whole_one():
    assert waves(PROBLEM, H100, (64, 104), 1, (1, 1)) == 1
    assert waves(PROBLEM, H100, (64, 96), 1, (1, 1)) == 2
    assert waves(PROBLEM, H100, (64, 104), 1, (1, 4)) == 2
    assert predict_us(PROBLEM, H100, (64, 96)) > 1.3 * predict_us(PROBLEM, H100, (64, 104))


def test_a_family_with_millions_of_invalid_plans_is_given_up():
    asked = []

    class Barren:
        def solutions(self, count):
            return []

        def algorithms(self):
            tiles = {tile: (8 * tile, 64) for tile in range(1, 635)}
            traits = {"inner_shapes": (0,), "splits_k": True, "swizzles": True}
            return [
                Algorithm(
                    algo=67, tiles=tiles, stages=(0,), options=220, clusters={2: (1, 1)}, **traits
                )
            ]

        def accepts(self, plan):
            return asked.append(plan)

    assert Explorer(PROBLEM, H100, Barren(), math.fabs).explore([], Effort.NORMAL) == []
    assert 0 < len(asked) < 4000


def test_clusters_are_not_varied_in_a_family_that_ignores_them():
    plan = Lt(algo=21, tile=15)
    library = Library({replace(plan, cluster=x): 5.0 for x in (0, 2, 3)}, suggestions=[])
    assert explore(PROBLEM, library) == [plan]


def test_nothing_is_timed_after_the_deadline():
    problem, library = recorded(RECORDED[0])
    timed = []

    def screen(plan):
        timed.append(plan)
        return library.times[plan]

    explorer = Explorer(problem, H100, library, screen, lambda: len(timed) >= 20)
    assert len(explorer.explore(library.suggestions, Effort.EXHAUSTIVE)) == len(timed) == 20


def test_a_suggestion_that_the_library_then_refuses_is_no_candidate():
    library = Library(suggestions=[refused := Lt(algo=99)])
    assert refused not in explore(PROBLEM, library)
