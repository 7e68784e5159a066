"""16-bit, FP8 and W8A8 linear layers, whose weights our kernels and vLLM's both read."""

from copy import copy
from typing import Any

import torch
from vllm.model_executor.utils import refill_derived

from tuner.engines.finder import LeftToEngine
from tuner.engines.layer import EngineLayer
from tuner.engines.vllm.by_count import by_count
from tuner.engines.vllm.modules import epilogue_of, refill_zero_bias
from tuner.engines.vllm.stored import method_name, method_of
from tuner.formats.fp8 import FP8_BLOCK, FP8_CHANNEL
from tuner.formats.int8 import INT8_CHANNEL

_PLAIN_METHODS = "UnquantizedLinearMethod", "UnquantizedEmbeddingMethod"
_FP8_METHODS = "Fp8LinearMethod", "CompressedTensorsW8A8Fp8", "ModelOptLinearMethod"
# These kernels leave the numbers and their scales in order. Marlin and Humming do not.
_FP8_KERNELS = "Cutlass", "DeepGemm", "FlashInfer", "Triton", "PerTensorTorch", "ChannelWiseTorch"
_INT8_METHOD, _INT8_KERNELS = "CompressedTensorsW8A8Int8", ("CutlassInt8", "TritonInt8")


def keys_of(layer: Any) -> dict[str, object]:
    """Returns the config keys of a layer that vLLM has processed, or raises `LeftToEngine`."""
    keys: dict[str, object] = {"dtype": layer.params_dtype}
    if (name := method_name(layer)) in _PLAIN_METHODS:
        weight = layer.weight
        if getattr(layer, "use_skinny_gemm", False):
            raise LeftToEngine("vLLM has a kernel of its own for this shape")
        if weight.dtype not in (torch.float16, torch.bfloat16):
            raise LeftToEngine(f"its weights are {weight.dtype}")
        keys["dtype"] = weight.dtype
    elif name in _FP8_METHODS and layer.weight.dtype is torch.float8_e4m3fn:
        keys["quantization"], weight = _fp8_format(layer), _byte_weight(layer)
    elif name == _INT8_METHOD:
        keys["quantization"], weight = _int8_format(layer), _byte_weight(layer)
    else:
        raise LeftToEngine(f"we have no kernel for its format ({name})")
    if weight.ndim != 2 or not weight.is_contiguous() or weight.data_ptr() % 16:
        raise LeftToEngine("vLLM has rearranged its weights")
    keys |= {"out_features": weight.shape[0], "in_features": weight.shape[1]}
    return keys | {"epilogue": epilogue_of(layer)}


def _is_by_block(layer: Any) -> bool:
    return bool(getattr(layer, "weight_block_size", None))


def _byte_weight(layer: Any) -> Any:
    """Returns it as [out, in]. vLLM keeps a transposed view, unless the scales are by block."""
    return layer.weight if _is_by_block(layer) else layer.weight.t()


def _scales(layer: Any) -> Any:
    scales = getattr(layer, "weight_scale_inv", None)
    return layer.weight_scale if scales is None else scales


def _fp8_format(layer: Any) -> str:
    method = method_of(layer)
    kernel = type(getattr(method, "fp8_linear", None) or method.kernel).__name__
    # ModelOpt's other schemes change x or y around the product.
    has_extras = hasattr(method, "fmt") and type(method.fmt).__name__ != "FormatScheme"
    if has_extras or "Fp8" not in kernel or not kernel.startswith(_FP8_KERNELS):
        raise LeftToEngine(f"vLLM runs it by {kernel}, whose layout we do not read")
    _check_scales(layer)
    return FP8_BLOCK if _is_by_block(layer) else FP8_CHANNEL


def _int8_format(layer: Any) -> str:
    scheme = method_of(layer)
    if not (kernel := type(scheme.kernel).__name__).startswith(_INT8_KERNELS):
        raise LeftToEngine(f"vLLM runs it by {kernel}, whose layout we do not read")
    if not scheme.input_symmetric:
        raise LeftToEngine("it rounds x with zero points, which our plans do not")
    _check_scales(layer)
    return INT8_CHANNEL


def _check_scales(layer: Any) -> None:
    shape, scales = tuple(_byte_weight(layer).shape), _scales(layer)
    if _is_by_block(layer):
        fits = tuple(layer.weight_block_size) == FP8_BLOCK.weight_grid[:2]
        fits = fits and tuple(scales.shape) == FP8_BLOCK.weight_grid.shape(*shape)
    else:
        fits = scales.numel() in (1, shape[0])
    sizes = sum(layer.logical_widths), layer.input_size_per_partition
    if not fits or shape != sizes or scales.dtype is not torch.float32:
        raise LeftToEngine("its weights are padded, or its scales are in a form that we lack")


def take(layer: Any, tuned: EngineLayer, most_tokens: int) -> None:
    # The method keeps its class, by which vLLM and its models tell how to read the weights.
    layer.quant_method = method = copy(layer.quant_method)
    ours = InPlaceLinear(layer, method.apply, tuned, most_tokens)
    method.apply = ours.apply
    # vLLM calls this last, whenever it has reloaded weights.
    layer.process_weights_after_loading = ours.refresh


class InPlaceLinear:
    def __init__(self, layer: Any, theirs: Any, tuned: EngineLayer, most_tokens: int) -> None:
        self._layer, self._theirs, self._tuned = layer, theirs, tuned
        self._most_tokens, self._is_quantised = most_tokens, tuned.shape.is_quantised
        self._dtype = layer.params_dtype if self._is_quantised else layer.weight.dtype
        self._counts = frozenset(n for n in tuned.token_counts if n <= most_tokens)
        self.scales = self.zero_bias = None
        self.refresh()

    def refresh(self) -> None:
        """Fills our own small tensors in place, since captured graphs have their addresses."""
        layer, p = self._layer, self._tuned.shape
        if self._is_quantised:
            rows, columns = p.quantization.weight_grid.shape(p.m, p.k)
            scales = _scales(layer).data.reshape(-1, columns).expand(rows, columns)
            refill_derived(self, "scales", scales.clone(memory_format=torch.contiguous_format))
        refill_zero_bias(self, layer)

    def apply(self, layer: Any, x: Any, bias: Any = None) -> Any:
        is_usual = isinstance(x, torch.Tensor) and x.dtype == self._dtype
        if not is_usual or (bias is not None and self.zero_bias is None):
            return self._theirs(layer, x, bias)
        if self._tuned.table.is_invariant:  # Who runs it must not depend on the tokens.
            return self._ours(layer, x.contiguous(), bias)
        if x.ndim != 2 or not x.is_contiguous():
            return self._theirs(layer, x, bias)
        if torch.compiler.is_compiling():
            both = self._ours(layer, x, bias), self._theirs(layer, x, bias)
            return by_count(*both, self._most_tokens)
        return (self._ours if len(x) in self._counts else self._theirs)(layer, x, bias)

    def _ours(self, layer: Any, x: Any, bias: Any) -> Any:
        weight = _byte_weight(layer) if self._is_quantised else layer.weight
        return self._tuned(x, weight, self.scales, None, self.zero_bias if bias is None else bias)
