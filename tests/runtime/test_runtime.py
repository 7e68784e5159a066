from itertools import product

import numpy as np
import pytest

from tests import cpp, matrix
from tests.standins.arithmetic import apply, numbers
from tests.standins.gpu import TARGET, Array
from tests.standins.library import FAST, FIRST, Library
from tests.standins.results import generate, make_result
from tuner import InputError, NotTunedError, Runtime, TunerError
from tuner.backends.cuda.limits import exceeded_limit
from tuner.config import load_config
from tuner.core.plans.plan import DEFAULT

CONFIG = """
    dtype: fp32
    layers:
      - {name: up, in_features: 8, out_features: 12, tokens: [1, 6]}
      - {name: gpt, in_features: 8, out_features: 12, tokens: 6, weight_layout: in_out}
      - {name: view, in_features: 8, out_features: 4, tokens: [1, 6], ldx: 24, alpha: 2, beta: 1}
      - {name: tail, in_features: 20, out_features: 4, tokens: 1}
      - {name: raw, m: 3, n: 5, k: 7, transb: T, layout: row_major, batch: 2}
"""


@pytest.fixture
def module(write_config, tmp_path, import_file):
    def result_of(call):
        return make_result(call.problem, default_is_wrong=call.layer == "tail")

    generate(write_config(CONFIG), tmp_path, result_of)
    return import_file(tmp_path / "model.py")


@pytest.fixture
def backend(use_backend):
    return use_backend()


def linear(rt, name, x, w, y):
    rt.linear(name, Array(x), Array(w), out=Array(y), stream=0)
    return y


def last_plan(backend):
    return backend.blas.launched[-1][0]


@pytest.mark.parametrize(
    ("rows", "plan"), [((6,), FAST), ((2, 1, 3), FAST), ((), FAST), ((5,), DEFAULT)]
)
def test_linear(module, backend, rows, plan):
    rt, x, w = Runtime(module), numbers(*rows, 8), numbers(12, 8)
    assert np.array_equal(linear(rt, "up", x, w, numbers(*rows, 12)), x @ w.T)
    assert last_plan(backend) == plan and bool(rt.last_call()) == (plan == FAST)


def test_linear_with_weights_stored_in_out(module, backend):
    rt, x, w = Runtime(module, mode="require"), numbers(6, 8), numbers(8, 12)
    assert np.array_equal(linear(rt, "gpt", x, w, numbers(6, 12)), x @ w)
    assert rt.last_call().row.layer == "gpt"


@pytest.mark.parametrize("tokens", [1, 6])
def test_linear_on_a_slice_with_alpha_and_beta(module, backend, tokens):
    x, w, y = numbers(tokens, 24)[:, 8:16], numbers(4, 8), numbers(tokens, 4)
    expected = 2 * x @ w.T + y
    assert np.array_equal(linear(Runtime(module, mode="require"), "view", x, w, y), expected)


@pytest.mark.parametrize(("m", "n", "k"), [(3, 5, 7), (1, 5, 7), (3, 1, 7), (3, 5, 1), (1, 1, 1)])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_gemm_in_every_order_and_transpose(module, backend, m, n, k, batch):
    def laid_out(rows, cols, order, op="N"):
        rows, cols = (rows, cols) if op == "N" else (cols, rows)
        if order == "rows":
            return numbers(*batch, rows, cols + 2)[..., :cols]
        return numbers(*batch, cols, rows + 1)[..., :rows].mT

    rt = Runtime(module)
    for transa, transb, *orders in product("NT", "NT", *[("rows", "columns")] * 3):
        a, b = laid_out(m, k, orders[0], transa), laid_out(k, n, orders[1], transb)
        c = laid_out(m, n, orders[2])
        expected = 2 * apply(transa, a) @ apply(transb, b) - c
        rt.gemm(transa, transb, 2, Array(a), Array(b), -1, Array(c), stream=0)
        assert np.array_equal(c, expected)


def test_gemm_finds_a_row_major_entry(module, backend):
    a, b, c = numbers(2, 3, 7), numbers(2, 5, 7), numbers(2, 3, 5)
    rt = Runtime(module, mode="require")
    rt.gemm("no transpose", "Conjugate", 1, Array(a), Array(b), 0, Array(c), stream=0)
    assert np.array_equal(c, a @ b.mT) and last_plan(backend) == FAST


@pytest.mark.filterwarnings("ignore:no library plan is tuned")
@pytest.mark.parametrize(
    ("setting", "offset", "reason"),
    [
        ({"version": "13.2.0"}, 0, "cuBLAS 13.2.0; tuned for Stand-in GPU"),
        ({"device": "NVIDIA H200"}, 0, "no table for NVIDIA H200"),
        ({}, 1, "misaligned"),
        ({"library": Library(faults={FAST: "refuses"})}, 0, "refuses the stored plan"),
    ],
)
def test_a_miss_takes_the_default_or_raises(module, use_backend, setting, offset, reason):
    backend, rt = use_backend(**setting), Runtime(module)
    x, w = numbers(6, 8, offset=offset), numbers(12, 8)
    assert np.array_equal(linear(rt, "up", x, w, numbers(6, 12)), x @ w.T)
    assert last_plan(backend) == DEFAULT and reason in rt.last_call().reason
    with pytest.raises(NotTunedError, match=reason):
        linear(Runtime(module, mode="require"), "up", x, w, numbers(6, 12))


def test_a_table_that_does_not_fit_is_warned_of(module, use_backend):
    use_backend(version="12.8.4")
    with pytest.warns(UserWarning, match=r"no table for .* 12\.8\.4"):
        assert not Runtime(module).match()
    use_backend()
    assert vars(Runtime(module).match().table.target) == vars(TARGET)


def test_weights_on_which_the_default_was_wrong_never_get_it(module, backend):
    arguments = Runtime(module), "tail", numbers(3, 20), numbers(4, 20), numbers(3, 4)
    linear(*arguments)
    assert last_plan(backend) == FIRST
    backend.blas.library.suggestions.remove(FIRST)
    with pytest.raises(TunerError, match="no plan is known to be safe"):
        linear(*arguments)


def test_each_stream_has_a_workspace_until_the_runtime_closes(module, backend):
    x, w, y = Array(numbers(6, 8)), Array(numbers(12, 8)), Array(numbers(6, 12))
    with Runtime(module) as rt:
        for stream in (1, 2, 1):
            rt.linear("up", x, w, out=y, stream=stream)
        one, two, again = (call.workspace for _, call in backend.blas.launched)
        assert one == again != two
    assert not backend.device.buffers
    with pytest.raises(InputError, match="closed"):
        rt.linear("up", x, w, out=y, stream=1)


@pytest.mark.parametrize(
    ("a", "b", "reason"),
    [
        (numbers(3, 7), numbers(6, 5), r"a is \(3, 7\), b is \(6, 5\) and c is \(3, 5\)"),
        (numbers(3, 7), numbers(7), "2 dimensions, or all 3"),
        (numbers(3, 7), numbers(7, 5, dtype=np.float64), "a is fp32 but b is fp64"),
        (numbers(3, 14)[:, ::2], numbers(7, 5), "a is neither row- nor column-major"),
        (numbers(3, 7)[::-1], numbers(7, 5), "a is neither"),
    ],
)
def test_gemm_refuses(module, backend, a, b, reason):
    with pytest.raises(InputError, match=reason):
        Runtime(module).gemm("N", "N", 1, Array(a), Array(b), 0, Array(numbers(3, 5)), stream=0)


def test_linear_refuses(module, backend):
    rt, x, w, y = Runtime(module), numbers(6, 8), numbers(12, 8), numbers(6, 12)
    with pytest.raises(InputError, match="no linear layer is named 'raw'"):
        linear(rt, "raw", x, w, y)
    with pytest.raises(
        InputError, match=r"up needs weight to be fp32 \(12, 8\), not fp32 \(8, 12\)"
    ):
        linear(rt, "up", x, w.T, y)
    with pytest.raises(InputError, match="x must be a CuPy array or a PyTorch tensor"):
        rt.linear("up", x, Array(w))
    with pytest.raises(InputError, match="not evenly spaced"):
        linear(rt, "up", numbers(2, 4, 8)[:, :3], w, numbers(2, 3, 12))
    assert not backend.blas.launched


@pytest.mark.parametrize("mode", ["require", "off"])
def test_every_type_epilogue_and_interval(backend, tmp_path, import_file, mode):
    def result_of(call):
        return (
            None
            if exceeded_limit(call.problem, 90)
            else make_result(call.problem, conditions=conditions)
        )

    for config in (matrix.write_config(tmp_path, every=3), cpp.ROOT / "tests/awkward.yaml"):
        conditions = load_config(config).conditions
        generate(config, tmp_path, result_of)
        module = import_file(tmp_path / "model.py")
        rt, moves = Runtime(module, mode=mode), (lambda *x: Array(x[-1]), lambda x: x.host)
        for row, p in matrix.rows_and_problems(module):
            assert matrix.is_right(rt, module, row, p, *moves, stream=0), p


def test_counts_find_their_interval_and_an_exact_count_comes_first(
    backend, write_config, tmp_path, import_file
):
    config = write_config(
        "- {name: up, in_features: 8, out_features: 12, ldx: 16, dtype: fp32, tokens: [1..8, 7]}"
    )
    generate(config, tmp_path)
    rt, w, found = Runtime(import_file(tmp_path / "model.py")), numbers(12, 8), []
    for tokens in range(1, 10):
        linear(rt, "up", numbers(tokens, 16)[:, :8], w, numbers(tokens, 12))
        row = rt.last_call().row
        found.append(row and (row.first_tokens, row.last_tokens))
    assert found == [*[(1, 4)] * 4, (5, 8), (5, 8), (7, 7), (5, 8), None]


@pytest.mark.parametrize(
    ("dtype", "keywords", "reason"),
    [
        ("f4", {"epilogue": "bias"}, "needs a bias"),
        ("f4", {"bias": numbers(5)}, "takes no bias"),
        ("f4", {"epilogue": "swish"}, "epilogue must be one of"),
        (
            "f4",
            {"epilogue": "bias", "bias": numbers(3)},
            "bias must be 5 contiguous numbers of fp32",
        ),
        ("f4", {"epilogue": "bias", "bias": numbers(10)[::2]}, "contiguous"),
        ("f4", {"epilogue": "bias", "bias": numbers(3, 1)}, "the output's contiguous axis"),
        ("f4", {"scale_a": numbers(1)}, "only an FP8 matrix takes a scale"),
        ("f4", {"alpha": 1j}, "the matrices are real"),
        ("f4", {"alpha": None}, "alpha must be a number"),
        ("i1", {"alpha": 2}, "takes alpha 1"),
        ("c8", {"transa": "C", "a": numbers(3, 7, dtype="c8").T}, "the same order as c"),
    ],
)
def test_gemm_refuses_extras_that_do_not_fit(module, backend, dtype, keywords, reason):
    a, b = numbers(3, 7, dtype=dtype), numbers(7, 5, dtype=dtype)
    c = numbers(3, 5, dtype="i4" if dtype == "i1" else dtype)
    call = {"transa": "N", "transb": "N", "alpha": 1, "a": a, "b": b, "beta": 0, "c": c} | keywords
    with pytest.raises(InputError, match=reason):
        Runtime(module).gemm(
            **{k: Array(x) if hasattr(x, "shape") else x for k, x in call.items()}, stream=0
        )


def test_gemm_with_a_residual_and_a_bias(module, backend):
    a, b, c, bias = numbers(3, 7), numbers(7, 5), numbers(3, 5), numbers(5)
    extras = {"epilogue": "bias_relu", "bias": Array(bias), "residual": Array(2 * c)}
    expected = np.maximum(a @ b - 2 * c + bias, 0)
    Runtime(module).gemm("N", "N", 1, Array(a), Array(b), -1, Array(c), stream=0, **extras)
    assert np.array_equal(c, expected)
