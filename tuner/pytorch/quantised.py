"""The class of a switched FP8 layer. Every call is ours, since PyTorch has no product for it."""

from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from tuner.backends.interface import Arguments
from tuner.core.errors import InputError
from tuner.core.model import Linear
from tuner.core.quantization import Quantization
from tuner.packing import fp8
from tuner.packing.packed import Packed
from tuner.pytorch import compressed, launch, layers
from tuner.pytorch.launch import DeviceTable

# The classes that transformers builds, and what each calls its scales.
_CLASSES = {
    "FP8Linear": "weight_scale_inv",
    "CompressedTensorsFP8Linear": "weight_scale",
    "FbgemmFp8Linear": "weight_scale",
}
_WIDENED = "its weight has been widened; switch the whole model that was loaded, and do not cast it"
_HALVES = torch.bfloat16, torch.float16
# A compiled graph can hold only plain values, so it names its layers.
_by_handle: dict[str, tuple[DeviceTable, Linear]] = {}


def is_fp8(layer: Any) -> bool:
    return getattr(layer._parameters.get("weight"), "dtype", None) is torch.float8_e4m3fn


def dtypes_of(model: Any) -> list[Any]:
    """Those that x may have. An FP8 layer does not tell, but the rest of its model does."""
    own = {parameter.dtype for parameter in model.parameters()}
    return [x for x in _HALVES if x in own] or [*_HALVES]


def switched_class(layer: Any, module: ModuleType, dtypes: list[Any]) -> type | str:
    """Or else why the layer stays as it is. Nothing comes between this and the change of class."""
    weight, name = layer._parameters["weight"], _name_of_scales(layer)
    if not name:
        return "it is not a kind of FP8 layer that is known, or has a forward of its own"
    if type(weight) not in layers.PLAIN or not launch.is_on_gpu(weight):
        return "its weight is sharded, or is not on a GPU"
    try:
        packed = _packed(layer, name)
    except InputError as error:
        return str(error)
    table = launch.table_on(module, weight.get_device())
    linears = [
        replace(
            layers.linear_of(layer, dtype),
            quantization=Quantization(packed.quantization),
            quantize_inputs=rounds,
        )
        for dtype in dtypes
        for rounds in dict.fromkeys((compressed.may_round_x(layer), False))
    ]
    if not (linear := next((x for x in linears if not table.lack(x)), None)):
        return table.lack(linears[0])
    vars(layer)["_fp32_scales"] = packed.scales
    if "forward" in vars(layer):
        vars(layer)["_own_forward"] = compressed.own_forward(layer)
        del layer.forward
    return _subclass(layer.__class__, table, linear, name)


def plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """What a switched layer holds, as its plain class needs it."""
    plain = {key: x for key, x in state.items() if key not in ("_fp32_scales", "_own_forward")}
    if "_own_forward" in state:
        plain["forward"] = compressed.WideningForward(state["_own_forward"])
    return plain


def _packed(layer: Any, name: str) -> Packed:
    scales = getattr(layer, name)
    is_row = type(layer).__name__ == "CompressedTensorsFP8Linear"
    return fp8.pack(layer.weight, name, scales.t() if is_row else scales)


def _name_of_scales(layer: Any) -> str | None:
    kind = type(layer)
    if kind.__module__.startswith("transformers.") and "forward" not in vars(layer):
        return _CLASSES.get(kind.__name__)
    return "weight_scale" if compressed.is_plain_product(layer) else None


@cache
def _subclass(plain: Any, table: DeviceTable, linear: Linear, name: str) -> type:
    handle = f"{linear.problem(1)} #{len(_by_handle)}"
    _by_handle[handle] = table, linear
    dtype = next(x for x in _HALVES if layers.DTYPES[x] is linear.dtype)
    shape = linear.out_features, linear.in_features

    def forward(self: Any, input: Any) -> Any:
        x, weight, bias = input, self._parameters["weight"], self._parameters["bias"]
        if type(self) is plain:  # a wrapper may still hold this after the layer is restored
            return plain.forward(self, x)
        is_fp8 = weight.dtype is torch.float8_e4m3fn
        # A cast leaves a compressed weight without its scales.
        if not is_fp8 and not compressed.is_compressed(self):
            layers.warn("run", _WIDENED, self.training)
            return plain.forward(self, x)
        scales, bias = self._fp32_scales, bias if bias is None else bias.to(x.dtype)
        fits = (
            type(x) is torch.Tensor
            and is_fp8
            and (x.dtype, x.device, weight.device) == (dtype, scales.device, scales.device)
            and (x.shape[-1:], weight.shape) == (shape[1:], shape)
            and (bias is not None) == linear.epilogue.has_bias
        )
        if (
            cause := layers.obstacle(x, weight, bias)
            if fits
            else "its tensors were cast or moved, or are not as tuned"
        ):
            layers.warn("run", cause, self.training)
            return _by_pytorch(x, weight, scales.to(weight.device), bias, handle)
        if is_dynamo_compiling() or layers.is_watched():
            return torch.ops.gemm_tuner.quantised_linear(x, weight, scales, bias, handle)
        return _operator(x, weight, scales, bias, handle)

    def load(self: Any, *arguments: Any) -> None:
        """In place, so that a captured graph sees the new scales as it sees the new weights."""
        plain._load_from_state_dict(self, *arguments)
        with torch.inference_mode():
            self._fp32_scales.copy_(_packed(self, name).scales)

    return layers.subclass(plain, plain_state, forward=forward, _load_from_state_dict=load)


def _operator(x: Any, weight: Any, scales: Any, bias: Any, handle: str) -> Any:
    table, linear = _by_handle[handle]
    x, weight, bias = (
        x.contiguous(),
        weight.contiguous(),
        bias if bias is None else bias.contiguous(),
    )
    tokens = x.numel() // linear.in_features
    spare_rows = -tokens % linear.quantization.token_multiple
    # Shrinking keeps the memory, and unlike a slice gives a tensor that is not a view.
    y = x.new_empty((tokens + spare_rows, linear.out_features))
    y.resize_((*x.shape[:-1], linear.out_features))
    if not tokens:
        return y
    stream, added = (
        torch._C._cuda_getCurrentRawStream(table.index),
        0 if bias is None else bias.data_ptr(),
    )
    call = Arguments(
        *(weight.data_ptr(), x.data_ptr(), y.data_ptr(), 1.0, 0.0, 0, stream, added),
        scale_a=scales.data_ptr(),
        spare_rows=spare_rows,
    )
    if not (ran := table.run(linear, tokens, call)):
        layers.warn("run", f"{ran.reason}, which is slow. Tune each token count in use", False)
    return y


def _by_pytorch(x: Any, weight: Any, scales: Any, bias: Any, handle: str) -> Any:
    """Slow, but it has a gradient and runs anywhere."""
    (rows, depth), (out, in_) = _by_handle[handle][1].quantization.weight_grid, weight.shape
    each = scales.repeat_interleave(rows, 0).repeat_interleave(depth or 1, 1)[:out, :in_]
    return functional.linear(x, (weight.detach().float() * each).to(x.dtype), bias)


def _like_output(x: Any, weight: Any, *_: Any) -> Any:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


layers.define(
    "quantised_linear(Tensor x, Tensor weight, Tensor scales, Tensor? bias, str handle) -> Tensor",
    _operator,
    _like_output,
)
