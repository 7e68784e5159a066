"""`overlap` holds only where a config has it."""

import shutil
from dataclasses import replace

import pytest

from benchmarks import tables
from tests.cpp import need_extra
from tests.standins.library import Library, request_for
from tests.standins.results import beaten, generate
from tuner import InputError, switch_linears, use_tables
from tuner.config import load_config
from tuner.core.target import Conditions
from tuner.kernels.linear import small_batch

torch = need_extra("torch")
pytestmark = pytest.mark.filterwarnings("ignore:no tuned plan ran")


@pytest.fixture
def table(use_backend, torch_on_cpu, write_config, tmp_path, import_file):
    use_backend(Library(kernel_us=lambda _: 1))

    def make(name, overlap):
        def result_of(call):
            request = request_for(call.problem, overlap=overlap)
            plan = small_batch.plan(request, small_batch.variants(request)[0])
            return replace(beaten(call.problem, plan), conditions=Conditions(overlap=overlap))

        layer = "{name: up, in_features: 32, out_features: 8, tokens: 2}"
        config = write_config(f"overlap: {overlap}\nlayers: [{layer}]", f"{name}.yaml")
        generate(config, tmp_path, result_of)
        return import_file(tmp_path / f"{name}.py")

    return make


def overlap_of_misses(modules, folder):
    with use_tables(*modules) as usage:
        torch.ones(3, 16).half() @ torch.ones(16, 8).half()
    assert usage.write_config(folder / "missed.yaml")
    return load_config(folder / "missed.yaml").conditions.overlap


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("overlap", [False, True])
def test_misses_are_written_with_the_configs_overlap(table, tmp_path, overlap, count):
    modules = [table(f"model{i}", overlap) for i in range(count)]
    for module in modules:  # the plans must not tell
        module.tables = ()
    with pytest.warns(UserWarning, match="no library plan is tuned"):
        assert overlap_of_misses(modules, tmp_path) is overlap


@pytest.mark.filterwarnings("ignore:no library plan is tuned")
@pytest.mark.parametrize("name", ["hf_qwen3_moe", "hf_llama32_1b_fp8"])
def test_steps_that_overlap_each_other_are_no_promise(use_backend, torch_on_cpu, tmp_path, name):
    use_backend()
    shutil.copytree(tables.OUT / "results", tmp_path / "shipped/results")
    module = tables.table(name, tmp_path / "shipped")
    steps = (step for table in module.tables for row in table.rows for step in row.steps)
    assert any(getattr(step, "overlap", False) for step in steps)
    shipped = vars(module) | {"linear_layers": {}, "expert_layers": {}}  # which would compile
    vars(light := type(module)(name)).update(shipped)
    assert overlap_of_misses([light], tmp_path) is False


@pytest.mark.parametrize("order", [1, -1])
def test_a_mix_is_refused_as_in_cpp(table, order):
    modules = [table("early", True), table("plain", False)][::order]
    layer = torch.nn.Linear(32, 8, bias=False).half()
    with pytest.raises(InputError, match=r"same `overlap`, but .*early has true"):
        switch_linears(layer, *modules)
    with pytest.raises(InputError, match="same `overlap`"), use_tables(*modules):
        pass
    assert type(layer) is torch.nn.Linear
