"""The class of a switched quantised layer. Every call is ours: PyTorch has no product for it."""

from dataclasses import replace
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from tuner.backends.interface import Arguments
from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.core.model import Linear
from tuner.formats import FORMATS
from tuner.packing.packed import Packed
from tuner.pytorch import compressed, counting, four_bits, fp8, fp8_scales, launch, layers, operands
from tuner.pytorch.holder import Holder, check_vacant
from tuner.pytorch.operators import define
from tuner.pytorch.table import DeviceTable, by_handle, layer_on, table_on
from tuner.pytorch.usage import Absent
from tuner.runtime.tables import Tables

_WIDENED = "its weight has been widened; switch the whole model that was loaded, and do not cast it"
_READ = "its weight was read, and is widened at every read"
HALVES = torch.bfloat16, torch.float16
_captured: set[int] = set()  # the addresses of weights that a CUDA graph reads
_kept: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()  # for those graphs, by layer


def holder_of(layer: Any, will_be_widened: bool) -> Holder | str | None:
    """Or else why the layer stays as it is; None if it has no quantised format of ours."""
    return fp8.holder_of(layer, will_be_widened) or four_bits.holder_of(layer, will_be_widened)


def is_switched(layer: Any) -> bool:
    return "_holder" in vars(layer)


def dtypes_of(model: Any) -> list[Any]:
    """Those that x may have. Most quantised layers do not tell, but the rest of a model does."""
    own = {parameter.dtype for parameter in model.parameters()}
    return [x for x in HALVES if x in own] or [*HALVES]


def switched_class(
    layer: Any, holder: Holder, tables: Tables, dtypes: list[Any]
) -> type | Absent | str:
    """Or else why the layer stays as it is. Nothing comes between this and the change of class."""
    weight = layer._parameters.get("weight_packed", layer._parameters.get("weight"))
    if type(weight) not in layers.PLAIN or not launch.is_on_gpu(weight):
        return "its weight is sharded, or is not on a GPU"
    try:
        packed = holder.pack(layer)
    except InputError as error:
        return str(error)
    table, linears = table_on(tables, weight.get_device()), _linears(layer, packed, dtypes)
    if not (linear := next((x for x in linears if not table.lack(x)), None)):
        return table.lack(linears[0])
    holder.hold(layer, packed)
    forget_capture(packed.weight)
    vars(layer)["_holder"] = holder
    if "forward" in vars(layer):
        vars(layer)["_own_forward"] = compressed.own_forward(layer)
        del layer.forward
    return _subclass(layer.__class__, table, linear, holder)


def restore(layer: Any) -> None:
    """All but its class."""
    keep_if_captured(layer)
    fp8_scales.restore(layer)
    layer.__dict__ = _plain_state(vars(layer))


def note_capture(stream: int, weight: Any) -> None:
    # The default stream, 0, cannot be captured.
    if stream and torch._C._cuda_isCurrentStreamCapturing():
        _captured.add(weight.data_ptr())


def forget_capture(weight: Any) -> None:
    """A model that is gone may have had the address."""
    _captured.discard(weight.data_ptr())


def keep_if_captured(layer: Any) -> None:
    """Keeps the memory of the layer's present tensors for as long as it lives."""
    parameters = (x.detach() for x in layer._parameters.values() if type(x) in layers.PLAIN)
    own = [*parameters, *(x for x in layer._buffers.values() if type(x) in layers.PLAIN)]
    if addresses := _captured.intersection(x.data_ptr() for x in own):
        _captured.difference_update(addresses)
        _kept.setdefault(layer, []).append(own)


def _plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """What a switched layer holds, as its plain class needs it."""
    plain = {key: x for key, x in state.items() if key not in ("_holder", "_own_forward")}
    if "_own_forward" in state:
        plain["forward"] = compressed.WideningForward(state["_own_forward"])
    holder: Holder = state["_holder"]
    return holder.plain_state(plain)


def _linears(layer: Any, packed: Packed, dtypes: list[Any]) -> list[Linear]:
    """The rows that would serve, the best first. A row of one group is also one by channel."""
    kin = [x for x in FORMATS if x.word == packed.quantization]
    out, in_ = len(packed.weight), packed.weight.shape[1] * (2 if kin[0].scales_weights else 1)
    return [
        replace(layers.linear_of(layer, dtype, (out, in_)), quantization=x, quantize_inputs=rounds)
        for x in kin
        if x.weight_grid.shape(out, in_) == packed.scales.shape
        and x.zero_points == (packed.zero_points is not None)
        and (x.is_fp8 or x.weight_grid.depth in (0, in_ / packed.scales.shape[1]))
        for dtype in ([packed.scales.dtype] if x.group_size else dtypes)
        for rounds in dict.fromkeys((x.is_fp8 and fp8.may_round_x(layer), False))
    ]


@cache
def _subclass(plain: Any, table: DeviceTable, linear: Linear, holder: Holder) -> type:
    handle = layer_on(table, linear).handle
    quantization, in_ = linear.quantization, linear.in_features
    dtype = next(x for x in HALVES if launch.DTYPES[x] is linear.dtype)
    shape = linear.out_features, in_ // 2 if quantization.scales_weights else in_
    grid = quantization.weight_grid.shape(linear.out_features, in_)
    bias_shape = (linear.out_features,) if linear.epilogue.has_bias else None
    weight_dtype = torch.uint8 if quantization.scales_weights else torch.float8_e4m3fn
    scale_dtype = torch.uint8 if quantization.scale_dtype(linear.dtype) is DType.UINT8 else dtype
    is_fp8 = quantization.is_fp8  # its holder checks the scales, which may have any type

    def forward(self: Any, input: Any) -> Any:
        x, bias = input, self.bias
        if type(self) is plain:  # a wrapper may still hold this after the layer is restored
            return compressed.call_widened(plain.forward, self, x)
        check_vacant(self, holder.replaced)
        if not (held := holder.held(self)):
            counting.left(handle, _WIDENED)
            layers.warn("run", _WIDENED, self.training)
            return plain.forward(self, x)
        (weight, scales, zeros), bias = held, bias if bias is None else bias.to(x.dtype)
        fits = (
            type(x) is torch.Tensor
            and (x.dtype, weight.dtype) == (dtype, weight_dtype)
            and x.device == weight.device == scales.device
            and weight.get_device() == table.index
            and (x.shape[-1:], weight.shape) == ((in_,), shape)
            and (is_fp8 or (scales.dtype, scales.shape) == (scale_dtype, grid))
            and (zeros is None or (zeros.dtype, zeros.shape) == (torch.uint8, grid))
            and (None if bias is None else bias.shape) == bias_shape
            and (bias is None or bias.device == x.device)
        )
        if cause := layers.obstacle(x, weight, bias, scales) or (None if fits else layers.UNLIKE):
            counting.left(handle, cause)
            layers.warn("run", cause, self.training)
            return functional.linear(x, widened(self).to(x.dtype), bias)
        if is_dynamo_compiling() or layers.is_watched():
            return torch.ops.gemm_tuner.quantised_linear(x, weight, scales, zeros, bias, handle)
        return _operator(x, weight, scales, zeros, bias, handle)

    def widened(self: Any) -> Any:
        """Slow, but its product has a gradient and runs anywhere."""
        weight, scales, zeros = self._holder.held(self)
        return holder.widened(quantization, weight.detach(), scales.to(weight.device), zeros)

    def read_weight(self: Any) -> Any:
        """Some models read a layer's weight, which the library would have widened by then."""
        layers.warn("run", _READ, self.training)
        return widened(self).to(self.weight_scale.dtype if quantization.group_size else dtype)

    def load(self: Any, *arguments: Any) -> None:
        check_vacant(self, holder.replaced)
        holder.load(self, lambda: plain._load_from_state_dict(self, *arguments))

    save = layers.saver(plain, _plain_state)
    members: dict[str, Any] = {"_save_to_state_dict": save, "_load_from_state_dict": load}
    if quantization.scales_weights:
        members["weight"] = property(read_weight)
    return layers.subclass(plain, _plain_state, forward=forward, **members)


def _operator(x: Any, weight: Any, scales: Any, zeros: Any, bias: Any, handle: str) -> Any:
    layer = by_handle[handle]
    linear: Any = layer.described
    x, bias = x.contiguous(), bias if bias is None else operands.dense(bias)
    tokens = x.numel() // linear.in_features
    if spare_rows := -tokens % linear.quantization.token_multiple:
        # Shrinking keeps the memory, and unlike a slice gives a tensor that is not a view.
        y = x.new_empty(tokens + spare_rows, linear.out_features)
        y.resize_(*x.shape[:-1], linear.out_features)
    else:
        y = x.new_empty(*x.shape[:-1], linear.out_features)
    if not tokens:
        return y
    stream, added = (
        torch._C._cuda_getCurrentRawStream(layer.index),
        0 if bias is None else bias.data_ptr(),
    )
    note_capture(stream, weight)
    weight, scales, zeros = operands.weights(layer, 0, weight, scales, zeros)
    call = Arguments(
        *(weight.data_ptr(), x.data_ptr(), y.data_ptr(), 1.0, 0.0, 0, stream, added),
        scale_a=scales.data_ptr(),
        spare_rows=spare_rows,
        zero_points=0 if zeros is None else zeros.data_ptr(),
    )
    if not (ran := layer.launch(tokens, call)):
        layers.warn("run", f"{ran.reason}, which is slow. Tune each token count in use", False)
    return y


def _like_output(x: Any, weight: Any, *_: Any) -> Any:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


define(
    "quantised_linear(Tensor x, Tensor weight, Tensor scales, Tensor? zeros, Tensor? bias, "
    "str handle) -> Tensor",
    _operator,
    _like_output,
)
