"""Has vLLM construct a model with no GPU and no weights, as one rank of a group of H100s."""

import os
import sys
from enum import StrEnum
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import MagicMock, Mock, patch

import torch

# A default install has these. vLLM chooses its kernels by them, but runs none on the meta device.
ABSENT = (
    *("cuda", "cutlass", "deep_gemm", "flashinfer", "humming", "quack", "tilelang"),
    *("triton_kernels", "torchvision", "torchaudio", "vllm.vllm_flash_attn"),
    *(f"vllm._{x}" for x in ("C_stable_libtorch", "flashkda_C", "flashmla_C")),
    "vllm._flashmla_extension_C",
)
# The tests' card has only what they run. These answers come from vLLM's own class for CUDA.
AS_ON_CUDA = (
    *("check_and_update_config", "get_attn_backend_cls", "get_valid_backends"),
    *("support_deep_gemm", "support_hybrid_kv_cache", "supported_dtypes", "supports_fp8"),
)
HUMMING = "vllm.model_executor.layers.quantization.utils.humming"


class Placeholders:
    """An importer that makes up the absent packages."""

    def find_spec(self: Any, name: str, *_: object) -> ModuleSpec | None:
        is_absent = any(f"{name}.".startswith(f"{x}.") for x in ABSENT)
        return ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec: ModuleSpec) -> MagicMock:
        return MagicMock(name=spec.name, __path__=[], __file__="", __spec__=spec, __version__="99")

    def exec_module(self, module: object) -> None:
        pass


class Inert:
    """Stands for an event or a stream. Annotations need it to be a class."""

    def __init__(self, *_: object, **__: object) -> None:
        pass


def pose_as_default_install() -> None:
    """Changes this process for good. Call it before anything else imports vLLM."""
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    card = import_module("tests.engines.in_vllm.standin").Hopper
    sys.meta_path.insert(0, Placeholders())
    del sys.modules["vllm.vllm_flash_attn"]
    cuda = import_module("vllm.platforms.cuda").CudaPlatformBase
    for name in AS_ON_CUDA:
        setattr(card, name, vars(cuda)[name])
    card.device_type = "meta"
    card.get_device_name = lambda *_: "NVIDIA H100 80GB HBM3"
    card.get_device_total_memory = lambda *_: 80 << 30
    answers = {
        **{f"torch.{x}": Inert for x in ("Event", "Stream", "cuda.Event", "cuda.Stream")},
        "torch.accelerator.current_device_index": lambda: 0,
        "torch.ops._C.cutlass_scaled_mm_supports_fp4": lambda _: False,
        "torch.ops._flashkda_C.get_workspace_size": lambda *_: 0,
        "humming.config.GemmType": StrEnum("GemmType", "INDEXED GROUPED_CONTIGUOUS GROUPED_MASKED"),
        "vllm.vllm_flash_attn.flash_attn_interface.is_fa_version_supported": lambda x: x in (2, 3),
        "vllm.utils.flashinfer.has_flashinfer_cubin": lambda: True,
        # This would ask the other ranks how they are linked.
        "vllm.v1.attention.ops.cp_common.direct_cp_enabled": lambda *_: False,
        # This would ask Humming how it rounds x, which changes no shape.
        f"{HUMMING}.schema.check_and_fallback_input_schema": Mock(side_effect=ValueError),
    }
    for name, answer in answers.items():
        patch(name, answer, create=True).start()


def _group(size: int, rank: int) -> Mock:
    places = {"rank": rank, "rank_in_group": rank, "world_size": size, "ranks": [*range(size)]}
    ends = {"is_first_rank": rank == 0, "is_last_rank": rank == size - 1}
    group = SimpleNamespace(size=lambda: size, rank=lambda: rank)
    return Mock(**places, **ends, device_group=group, device_communicator=None)


def construct(folder: Path, gpus: int, by_experts: bool, text_only: bool, rank: int) -> Any:
    """Returns the model on the meta device. vLLM must already take this process for a card."""
    from vllm.config import set_current_vllm_config
    from vllm.engine.arg_utils import EngineArgs
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.platforms import current_platform
    from vllm.utils.torch_utils import set_default_torch_dtype

    meta = torch.device("meta")
    devices: dict[str, Any] = {"device_count": lambda _: gpus, "current_device": lambda _: meta}
    groups = dict.fromkeys(("_WORLD", "_TP", "_EP"), _group(gpus, rank))
    groups |= dict.fromkeys(("_PP", "_DP", "_DCP", "_PCP"), _group(1, 0))
    with (
        patch.multiple(type(current_platform), create=True, **devices),
        patch.multiple("vllm.distributed.parallel_state", **groups),
        patch("vllm.model_executor.models.registry._run_in_subprocess", lambda run: run()),
        # vLLM shares these between models, and a later one would get a table with no values.
        patch.dict("vllm.model_executor.layers.rotary_embedding._ROPE_DICT", clear=True),
    ):
        config = EngineArgs(
            model=str(folder),
            trust_remote_code=False,
            skip_tokenizer_init=True,
            tensor_parallel_size=gpus,
            enable_expert_parallel=by_experts,
            language_model_only=text_only,
            distributed_executor_backend="mp",
        ).create_engine_config()
        dtype = config.model_config.dtype
        with set_current_vllm_config(config), set_default_torch_dtype(dtype), meta:
            return initialize_model(config)
