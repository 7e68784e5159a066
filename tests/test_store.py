from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.standins.gpu import TARGET
from tests.standins.results import make_result
from tuner.errors import InputError
from tuner.plan import DEFAULT, Classic, Lt
from tuner.problem import Problem
from tuner.store import Store
from tuner.target import Conditions

RESULTS = [
    make_result(Problem.of(8, 4, 2), DEFAULT),
    make_result(Problem.of(8, 4, 2), Classic(algo=104), Conditions(workspace_bytes=0)),
    make_result(Problem.of(8, 4, 2), Lt(algo=104), Conditions(cache="warm")),
    make_result(Problem.of(8, 4, 2, "T"), default_is_wrong=True),
    make_result(Problem.of(8, 4, 2, accumulate=True)),
]


def save_all(folder, results):
    store = Store(folder)
    for result in results:
        store.save(TARGET, result)
    return store


def test_results_come_back_whole_and_their_order_leaves_no_trace(tmp_path):
    one, other = save_all(tmp_path / "a", RESULTS), save_all(tmp_path / "b", RESULTS[::-1])
    assert one.load_all() == {TARGET: {result.key: result for result in RESULTS}}
    assert one.path(TARGET).read_bytes() == other.path(TARGET).read_bytes()


def test_writers_keep_each_others_results(tmp_path):
    shares = [[make_result(Problem.of(m, n, 1)) for m in range(1, 9)] for n in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_all, [tmp_path] * 4, shares))
    assert len(Store(tmp_path).load(TARGET)) == 32


def test_cards_of_one_architecture_have_their_own_files(tmp_path):
    assert save_all(tmp_path, RESULTS).load(replace(TARGET, device="NVIDIA H200")) == {}


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[:-40], "is damaged"),
        (lambda text: "<<<<<<< HEAD\n" + text, "is damaged"),
        (lambda text: "[]", "is not a results file"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "needs a newer gemm-tuner"),
        (lambda text: text.replace('"m": 8', '"m": 8, "new": 1'), "at results.0.problem.new"),
        (lambda text: text.replace('"m": 8', '"m": -8'), "at results.0.problem"),
        (lambda text: text.replace('"microseconds": 8.0', '"microseconds": 0'), "not a time"),
        (lambda text: text.replace("13.1.0", "13.2.0"), "must be named for its target"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_named_and_left_alone(tmp_path, damage, reason):
    store = save_all(tmp_path, RESULTS[:1])
    path = store.path(TARGET)
    path.write_text(damaged := damage(path.read_text()))
    with pytest.raises(InputError, match=reason) as raised:
        store.save(TARGET, RESULTS[1])
    assert str(path) in str(raised.value) and path.read_text() == damaged
