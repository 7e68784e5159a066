"""In both languages a row runs with its own workspace, and a default with that of its count."""

import json
import re
from dataclasses import replace

import pytest

from tests import cpp, matrix
from tests.standins.emulator import build_driver, emulated
from tests.standins.gpu import Array, Blas
from tests.standins.library import Library
from tests.standins.results import beaten, generate, make_result
from tuner import Runtime, backends
from tuner.config import load_config, read_layer
from tuner.core.plans.plan import DEFAULT
from tuner.core.target import Conditions
from tuner.importers.misses import draft_misses
from tuner.kernels import workspace
from tuner.kernels.defaults import default_plan
from tuner.runtime.tables import load
from tuner.tuning.sweep import sweep

KIB = 1 << 10
GATED = {"in_features": 32, "out_features": 96, "epilogue": "swiglu", "dtype": "bf16"}
LAYERS = [
    {"name": "plain", "in_features": 32, "out_features": 8, "tokens": 4},
    GATED | {"name": "lent", "tokens": 100},  # as if tuned by a release, in three shares
    GATED | {"name": "own", "tokens": 101},
    GATED | {"name": "packed", "tokens": [8, 100], "out_features": 64},
]
LAYERS[-1] |= {"quantization": "int4", "group_size": 32}


@pytest.fixture(scope="module", autouse=True)
def small_sizes():
    """The sizes start at 8 KiB, so that the emulator can fill one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Conditions, "workspace_bytes", 8 * KIB)
        patch.setattr(workspace, "_SIZES", [8 * KIB << i for i in range(8)])
        patch.setattr(workspace, "_sizes", workspace._sizes.__wrapped__)
        yield


def rendered(folder, name, layers, **top):
    (path := folder / f"{name}.yaml").write_text(json.dumps({"layers": layers} | top))
    conditions = load_config(path).conditions

    def result_of(call):
        own = conditions.at(replace(call.problem, n=1) if call.layer == "lent" else call.problem)
        return make_result(call.problem, DEFAULT, own)

    generate(path, folder, result_of)
    return folder / f"{name}.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, small_sizes):
    return rendered(tmp_path_factory.mktemp("fitted"), "model", LAYERS).parent


@pytest.fixture(scope="module")
def program(folder, standin_cuda):
    return build_driver(folder, standin_cuda)


@pytest.fixture(scope="module")
def drive(program):
    """For each row, its products and the last one's words."""

    def drive(*flags):
        printed = cpp.run(program, *flags)
        assert {row[1:3] for row in cpp.outcomes(printed)} == {("ok", "right")}
        *calls, _ = re.split(r"(?m)^\w+ \| .*$", printed)
        return [re.findall(r"ran (?:lt|gemm_ex).*", x) for x in calls]

    return drive


@pytest.mark.parametrize("flags", [[], [f"workspace={32 * KIB}"], [f"workspace={256 * KIB}"]])
def test_cpp_runs_each_row_as_it_was_tuned(drive, flags):
    plain, *others = drive("require", *flags)
    assert plain == [f"ran gemm_ex -1 compute 68 workspace {8 * KIB}"]
    assert [len(x) for x in others] == [3, 1, 1, 1]


def test_cpp_runs_each_default_in_one_share_or_in_those_that_fit(drive):
    assert [len(x) for x in drive("off")] == [1, 1, 1, 1, 1]
    assert [len(x) for x in drive("off", f"workspace={8 * KIB}")] == [1, 3, 3, 1, 7]


def test_cpp_says_when_a_lent_workspace_costs_a_default_its_room(program):
    def packed(*flags):
        rows = cpp.outcomes(cpp.run(program, f"workspace={8 * KIB}", *flags))
        return [row for row in rows if row[0] == "packed"]

    too_small = "the workspace is too small for the default"
    for flags in ([], ["off"]):
        few, many = packed(*flags)
        assert many[1:3] == ("ok", "right") and too_small in many[3] and too_small not in few[3]
    few, many = packed("require")
    assert few[1] == "ok" and too_small in many[1]


def test_cpp_match_says_so_too(program):
    said = "a quantised layer is slower"
    assert said in cpp.run(program, "match", f"workspace={8 * KIB}")
    assert said not in cpp.run(program, "match")


@pytest.mark.parametrize(("mode", "shares"), [("insist", [1, 3, 1, 1, 1]), ("off", [1] * 5)])
def test_python_does_the_same(folder, use_backend, monkeypatch, import_file, mode, shares):
    backend, sizes, bind = emulated(use_backend(), folder), [], Blas.bind
    monkeypatch.setattr(backends, "open_backend", lambda *_: backend)
    monkeypatch.setattr(Blas, "bind", lambda *x: sizes.append(x[-1]) or bind(*x))
    module, products = import_file(folder / "model.py"), []
    rt, compiled = Runtime(module, mode=mode), {*backend.compiler.libraries}
    assert module.workspace_bytes == 32 * KIB
    for row, p in matrix.rows_and_problems(module):
        backend.blas.launched.clear()
        arrays = lambda *x: Array(x[-1]), lambda x: x.host
        assert matrix.is_right(rt, module, row, p, *arrays, stream=0), p
        products.append(sum(not hasattr(x, "source") for x, _ in backend.blas.launched))
    assert products == shares and {*backend.compiler.libraries} == compiled
    assert (8 * KIB in sizes) == (mode == "insist")


def test_a_lent_plan_that_does_not_fit_is_never_launched(use_backend):
    backend, p = use_backend(), read_layer(GATED).problem(100)
    large = default_plan(p, 32 * KIB)
    stored = replace(beaten(p, large), conditions=Conditions(workspace_bytes=32 * KIB))
    result = sweep(p, backend, Conditions(workspace_bytes=8 * KIB), stored=stored)
    assert large not in result.plans


def test_modules_together_take_the_largest(folder, tmp_path, import_file):
    def key_of_misses(*modules):
        text = draft_misses(
            {load(fitted).named["plain"].problem(1): {3}}, load(*modules).conditions_of_misses
        )
        return re.findall(r"workspace: (\d+)", text.text())

    fitted = import_file(folder / "model.py")
    small = import_file(rendered(tmp_path, "small", LAYERS[:1]))
    named = import_file(rendered(tmp_path, "named", LAYERS[:1], workspace="48KiB"))
    assert load(small, fitted).conditions.workspace_bytes == 32 * KIB
    assert not key_of_misses(small, fitted) and key_of_misses(small, named) == [str(48 * KIB)]
    less = import_file(rendered(tmp_path, "less", LAYERS[:1], workspace="16KiB"))
    assert load(less, fitted).conditions.workspace_bytes == 32 * KIB
    assert key_of_misses(less, fitted) == [str(16 * KIB)]


def test_of_two_defaults_for_one_count_python_takes_the_larger(tmp_path, import_file):
    one, other = (
        import_file(rendered(tmp_path, f"with_{x}", LAYERS[-1:], workspace=f"{x}KiB"))
        for x in (16, 32)
    )
    for tables in (load(one, other), load(other, one)):
        assert tables.default_for(tables.named["packed"].problem(100))[1] == 32 * KIB


def test_a_default_in_shares_gives_way_to_one_that_holds_the_count(folder, tmp_path, import_file):
    roomy = import_file(folder / "model.py")
    layer = LAYERS[-1] | {"tokens": 50}
    cramped = import_file(rendered(tmp_path, "cramped", [layer], workspace="8KiB"))
    for tables in (load(roomy, cramped), load(cramped, roomy)):
        for tokens in (50, 100, 3000):
            assert tables.default_for(tables.named["packed"].problem(tokens))[1] == 32 * KIB


def test_cpp_also_takes_the_larger(folder, tmp_path, standin_cuda):
    (source := tmp_path / "ties.cpp").write_text(
        """#include "gemm_tuned.hpp"
        int main() {
          gemm_tuned::detail::Default small, large;
          small.problem.n = large.problem.n = 8192;
          small.workspace_bytes = 1, large.workspace_bytes = 2;
          for (int tokens : {6000, 9000}) {
            if (!large.suits_better(small, tokens) || small.suits_better(large, tokens)) return 1;
          }
        }"""
    )
    cuda = replace(cpp.toolkit(13), libraries=[standin_cuda])
    cpp.gxx(*cuda.compile_flags, "-I", folder, source, "-o", tmp_path / "ties", *cuda.link_flags)
    cpp.run(tmp_path / "ties")


def test_a_range_of_several_sizes_is_tuned_once_and_verified(
    command, write_config, use_backend, import_file, tmp_path
):
    use_backend(Library(kernel_us=lambda _: 400))
    config = write_config(json.dumps([GATED | {"name": "up", "tokens": "30..45"}]))
    done = command("tune", config, "--effort", "quick")
    assert done.code == 0 and done.err.count("a workspace of 16KiB, for up at 45 tokens") == 1
    (table,) = import_file(tmp_path / "generated/model.py").tables
    assert {x.last_tokens: x.workspace_bytes for x in table.rows} == {37: 8 * KIB, 45: 16 * KIB}
    assert "measured 0 problems" in command("tune", config).err
    for words in (["verify"], ["report"], ["explain", "up", "--tokens", 40]):
        assert command(words[0], config, *words[1:]).code == 0
