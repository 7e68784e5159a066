"""Makes the real vLLM package take this CPU for an H100. Import this before the rest of vLLM."""

import sys
from importlib import import_module
from unittest.mock import MagicMock, Mock

import torch
import vllm.platforms
from vllm.platforms.interface import DeviceCapability, Platform, PlatformEnum


class Hopper(Platform):
    _enum, capability = PlatformEnum.CUDA, DeviceCapability(9, 0)
    device_name = device_type = "cpu"
    dispatch_key, dist_backend = "CPU", "gloo"
    device_control_env_var = "CUDA_VISIBLE_DEVICES"

    @classmethod
    def get_device_capability(cls, device_id=0):
        return cls.capability

    @classmethod
    def get_device_name(cls, device_id=0):
        return "stand-in"

    @classmethod
    def num_compute_units(cls, device_id=0):
        return 132

    @classmethod
    def import_kernels(cls):
        pass

    @classmethod
    def support_static_graph_mode(cls):
        return True

    @classmethod
    def opaque_attention_op(cls):
        return True

    @classmethod
    def get_attn_backend_cls(cls, *_, **__):
        return "vllm.v1.attention.backends.cpu_attn.CPUAttentionBackend"

    @classmethod
    def get_static_graph_wrapper_cls(cls):
        return f"{__name__}.no_graph"


def no_graph(runnable, *_, **__):
    return runnable


@torch.library.custom_op("_C::cutlass_scaled_mm", mutates_args=["out"])
def cutlass_scaled_mm(
    out: torch.Tensor,
    a: torch.Tensor,
    b: torch.Tensor,
    a_scales: torch.Tensor,
    b_scales: torch.Tensor,
    bias: torch.Tensor | None,
) -> None:
    reference_product(out, a, b, a_scales, b_scales, bias)


@torch.library.custom_op("_C::static_scaled_fp8_quant", mutates_args=["out"])
def static_scaled_fp8_quant(
    out: torch.Tensor, x: torch.Tensor, scale: torch.Tensor, group_shape: list[int] | None
) -> None:
    out.copy_(x.float() / scale)


@torch.library.custom_op("_C::dynamic_scaled_int8_quant", mutates_args=["out", "scales"])
def dynamic_scaled_int8_quant(
    out: torch.Tensor, x: torch.Tensor, scales: torch.Tensor, zero_points: torch.Tensor | None
) -> None:
    scales.copy_(x.float().abs().amax(-1, keepdim=True) / 127)
    out.copy_((x.float() / scales).round())


def reference_product(out, a, b, a_scales, b_scales, bias):
    def widened(numbers, scales):
        scales = scales.reshape(1, 1) if scales.numel() == 1 else scales
        for axis in (0, 1):
            scales = scales.repeat_interleave(numbers.shape[axis] // scales.shape[axis], axis)
        return numbers.float() * scales

    b_scales = b_scales.reshape(1, -1) if b_scales.numel() == b.shape[1] else b_scales
    out.copy_(widened(a, a_scales) @ widened(b, b_scales) + (0 if bias is None else bias))


_STOOD_IN = "cutlass_scaled_mm", "static_scaled_fp8_quant", "dynamic_scaled_int8_quant"


class CompiledOperators(type(torch.ops._C)):
    """vLLM's other kernels are missing. Asked whether they support something, they say yes."""

    def __getattr__(self, name):
        if name.startswith("__") or name in _STOOD_IN:
            return super().__getattr__(name)
        if name == "machete_prepack_B":
            return lambda weight, *_: weight.clone()
        if name == "gptq_marlin_repack":
            return lambda weight, *_: weight.reshape(len(weight) // 2, -1).clone()
        return Mock(name=name)


def register_fake(name, *arguments, real=torch.library.register_fake, **keywords):
    is_missing = isinstance(name, str) and name.startswith(("_C::", "_moe_C::"))
    return (lambda function: function) if is_missing else real(name, *arguments, **keywords)


vllm.platforms._current_platform = Hopper()
sys.modules["vllm.vllm_flash_attn"] = MagicMock()
torch.ops._C.__class__, torch.library.register_fake = CompiledOperators, register_fake
torch.accelerator.empty_cache = lambda: None
torch.accelerator.max_memory_allocated = lambda: 0
# With no Triton, vLLM has a placeholder whose configs its linear attention cannot read.
import_module("vllm.triton_utils").triton.Config = lambda *_, **__: Mock(num_stages=1)
# Qwen3.5's text model imports these, and they need torchvision.
for name in ("qwen2_vl.image_processing_qwen2_vl", "qwen3_vl.video_processing_qwen3_vl"):
    sys.modules[f"transformers.models.{name}"] = MagicMock()
