"""Loads models with the real vLLM, whose layers then run our kernels on the emulator."""

import gc
import logging
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from tests.engines.in_vllm import standin  # noqa: F401

# isort: split
from vllm import envs, plugins
from vllm.config import set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.model_loader import base_loader, get_model
from vllm.model_executor.models import registry

from tests.engines.checkpoints import Checkpoint
from tests.standins.emulator import emulated
from tests.standins.gpu import make_backend
from tests.standins.library import FAST
from tests.standins.results import generate, make_result
from tuner import backends
from tuner.core.plans.plan import DEFAULT
from tuner.engines.layer import EngineLayer

STEP, GRAPH = 16, 8  # the most tokens in a step, and in a CUDA graph
VARIABLES = {**envs.environment_variables}
UNHOOKED = base_loader.process_weights_after_loading, base_loader.BaseModelLoader.__init__


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    return emulated(make_backend(), tmp_path_factory.mktemp("emulated"))


@pytest.fixture(scope="session")
def rendezvous(tmp_path_factory):
    return f"file://{tmp_path_factory.mktemp('ranks')}/rendezvous"


@pytest.fixture(autouse=True)
def on_the_standins(monkeypatch, torch_on_cpu, emulator, tmp_path):
    monkeypatch.setattr(backends, "open_backend", lambda **_: emulator)
    monkeypatch.setattr("tuner.runtime.arrays.gpu_of", lambda _: 0)
    monkeypatch.setattr(registry, "_run_in_subprocess", lambda inspect: inspect())
    monkeypatch.setattr("vllm.utils.torch_utils._aux_stream", Mock())
    monkeypatch.setattr(torch.cuda, "Event", Mock())
    monkeypatch.setenv("VLLM_CACHE_ROOT", str(tmp_path / "cache"))
    monkeypatch.setenv("VLLM_DISABLE_SHARED_EXPERTS_STREAM", "1")
    # vLLM collects garbage at each load, which with so many modules takes seconds.
    gc.freeze()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def restart():
    """Undoes all that a plug-in does to a process."""
    plugins.plugins_loaded, envs.environment_variables = False, {**VARIABLES}
    base_loader.process_weights_after_loading, base_loader.BaseModelLoader.__init__ = UNHOOKED


@pytest.fixture
def said(monkeypatch):
    """Returns the plug-in's log. vLLM would take a handler off again, but leaves a filter."""
    lines = []

    def keep(record):
        lines.append(f"{record.levelname} {record.getMessage()}")
        return True

    monkeypatch.setattr(logging.getLogger("vllm.gemm_tuner"), "filters", [keep])
    return lambda: "\n".join(lines)


@pytest.fixture
def launches(monkeypatch):
    """The problem of each call that we run."""
    problems, launch = [], EngineLayer.launch

    def noted(layer, route, *arguments):
        problems.append(route.problem)
        return launch(layer, route, *arguments)

    monkeypatch.setattr(EngineLayer, "launch", noted)
    return problems


@pytest.fixture
def checkpoint(tmp_path):
    return lambda family, form, seed=0: Checkpoint(tmp_path / f"model{seed}", family, form, seed)


@pytest.fixture
def tune(tmp_path, emulator, monkeypatch):
    """Gives a config's layers results, and adds its table to the variable."""
    tables = {}

    def make(config, target=emulator.target, plan=FAST):
        def result_of(call):
            return make_result(call.problem, DEFAULT if call.problem.is_beyond_library else plan)

        generate(config, tmp_path, result_of, [target])
        tables[config] = str(tmp_path / f"{config.stem}.py")
        monkeypatch.setenv("GEMM_TUNER_TABLES", ",".join(tables.values()))

    return make


@pytest.fixture
def imported(command, tmp_path):
    def run(saved, tokens=f"1..{STEP}"):
        done = command("import", saved.folder, "--fuse", "--tokens", tokens, "-o", "model.yaml")
        assert done.code == 0, done.err
        return tmp_path / "model.yaml"

    return run


@pytest.fixture
def missed(load, tmp_path):
    """Starts vLLM, and returns the config that the plug-in writes."""

    def run(saved, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GEMM_TUNER_MISSES", str(path := tmp_path / "missed.yaml"))
            load(saved, **options)
        return path

    return run


@pytest.fixture
def load(rendezvous):
    def run(saved, **options):
        restart()
        defaults = {"max_model_len": STEP, "max_num_batched_tokens": STEP, "max_num_seqs": GRAPH}
        # Its small kernels are missing, so vLLM is told to use their PyTorch versions.
        compilation = {
            "custom_ops": ["none", "-quant_fp8"],
            "prefill_cudagraph_capture_token_sizes": [GRAPH],
        }
        compilation |= options.pop("compilation", {})
        config = EngineArgs(
            model=str(saved.folder),
            skip_tokenizer_init=True,
            compilation_config=compilation,
            **defaults | options,
        ).create_engine_config()
        with set_current_vllm_config(config):
            if not torch.distributed.is_initialized():
                parallel_state.init_distributed_environment(1, 0, rendezvous, 0, "gloo")
            parallel_state.destroy_model_parallel()
            parallel_state.initialize_model_parallel()
            model = get_model(vllm_config=config)
        return SimpleNamespace(model=model, config=config, block=model.model.layers[0])

    return run
