"""Switches a quantised linear module. Every call is ours, as PyTorch has no product for it."""

from dataclasses import replace
from functools import cache
from typing import Any

from torch.nn import functional

from tuner.core.errors import InputError
from tuner.core.model import Linear
from tuner.formats import FORMATS
from tuner.packing.packed import Packed
from tuner.pytorch import launch
from tuner.pytorch.switch import compressed, four_bits, fp8, modules
from tuner.pytorch.switch.adapter import Switch, dequantised, subclass
from tuner.pytorch.switch.layers import AdaptedLayer, adapted_layer, captured
from tuner.pytorch.switch.obstacles import PLAIN, warn
from tuner.pytorch.usage import Absent
from tuner.runtime.tables import Tables

LinearAdapter = fp8.Fp8Adapter | four_bits.FourBitAdapter
_WIDENED = "its weight has been widened; switch the whole model that was loaded, and do not cast it"
_READ = "its weight was read, and is widened at every read"


def switched_class(
    module: Any, tables: Tables, dtypes: list[Any], will_be_widened: bool
) -> type | Absent | str | None:
    """Adapts the module and returns its class, or why it stays; None if it is not quantised."""
    adapter = fp8.adapter_of(module, will_be_widened) or four_bits.adapter_of(
        module, will_be_widened
    )
    if adapter is None or isinstance(adapter, str):
        return adapter
    weight = module._parameters.get("weight_packed", module._parameters.get("weight"))
    if type(weight) not in PLAIN or not launch.is_on_gpu(weight):
        return "its weight is sharded, or is not on a GPU"
    try:
        packed = adapter.pack(module)
    except InputError as error:
        return str(error)
    index = weight.get_device()
    layers = [adapted_layer(tables, index, x) for x in _linears(module, packed, dtypes)]
    if not (layer := next((x for x in layers if not x.lack()), None)):
        return layers[0].lack()
    adapter.adopt(module, packed)
    captured.discard(packed.weight.data_ptr())  # A model that is gone may have had the address.
    originals = {}
    if "forward" in vars(module):
        originals["forward"] = compressed.WideningForward(compressed.own_forward(module))
        del module.forward
    vars(module)["_switch"] = Switch(adapter, layer, originals)
    return _subclass(module.__class__, layer, adapter)


def _linears(module: Any, packed: Packed, dtypes: list[Any]) -> list[Linear]:
    """Returns the layers that would serve, the best first. One group is also a whole channel."""
    kin = [x for x in FORMATS if x.word == packed.quantization]
    assert kin[0].dtype
    out, in_ = len(packed.weight), packed.weight[0].nbytes * 8 // kin[0].dtype.bits
    return [
        replace(
            modules.linear_of(module, dtype, (out, in_)), quantization=x, quantize_inputs=rounds
        )
        for x in kin
        if x.weight_grid.shape(out, in_) == packed.scales.shape
        and x.zero_points == (packed.zero_points is not None)
        and (x.is_fp8 or x.weight_grid.depth in (0, in_ / packed.scales.shape[1]))
        for dtype in ([packed.scales.dtype] if x.group_size else dtypes)
        for rounds in dict.fromkeys((x.is_fp8 and fp8.may_round_x(module), False))
    ]


@cache
def _subclass(plain: Any, layer: AdaptedLayer, adapter: LinearAdapter) -> type:
    format_ = layer.shape.quantization

    def forward(self: Any, input: Any) -> Any:
        x, bias = input, self._parameters.get("bias", False)
        bias = self.bias if bias is False else bias  # `Module.__getattr__` takes a microsecond
        if type(self) is plain:  # A wrapper may still hold this after the module is restored.
            return compressed.call_widened(plain.forward, self, x)
        if adapter.replaced:
            adapter.check_vacant(self)
        if not (held := adapter.held(self)):
            layer.give_up(_WIDENED, self.training)
            return plain.forward(self, x)
        bias = bias if bias is None else bias.to(x.dtype)
        if (y := layer.attempt((None, x, *held, bias), self.training)) is not None:
            return y
        return functional.linear(x, dequantised(format_, *held).to(x.dtype), bias)

    def read_weight(self: Any) -> Any:
        """Some models read a layer's weight, which the library would have widened by then."""
        warn("run", _READ, self.training)
        dtype = self.weight_scale.dtype if format_.group_size else layer.dtype
        return dequantised(format_, *self._switch.adapter.held(self)).to(dtype)

    if adapter.replaced:
        return subclass(plain, forward=forward, weight=property(read_weight))
    return subclass(plain, forward=forward)
