"""The class of a switched layer, which sends each call to its tuned plan or to PyTorch."""

import copyreg
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.model import Linear, WeightLayout
from tuner.pytorch import compressed, counting, launch
from tuner.pytorch.launch import DTYPES
from tuner.pytorch.table import table_on
from tuner.pytorch.tuned_linear import UNFIT, TunedLinear, tuned_on
from tuner.pytorch.usage import Absent
from tuner.runtime.tables import Tables

# A subclass of these may hold no memory of its own, or mean something else by it.
PLAIN = torch.Tensor, torch.nn.Parameter
_GRAD = "it needs a gradient; run it under torch.no_grad() or torch.inference_mode()"
UNLIKE = "its tensors were cast or moved, or are not as tuned"


def is_linear(layer: Any) -> bool:
    return isinstance(layer, torch.nn.Linear) or _is_conv1d(layer)


def is_awq_or_gptq(layer: Any) -> bool:
    return "qweight" in layer._buffers or "qweight" in layer._parameters


def plain_class(kind: type) -> type:
    is_ours = kind.__module__ == __name__ and "__reduce_ex__" in vars(kind)
    return kind.__bases__[0] if is_ours else kind


def switched_class(layer: Any, tables: Tables) -> type | Absent | str:
    """Or else why the layer stays with PyTorch."""
    if compressed.was_decompressed(layer):
        return "compressed-tensors has widened its weight; switch a model before its first call"
    usual = type(layer).forward if _is_conv1d(layer) else torch.nn.Linear.forward
    if getattr(layer.forward, "__func__", None) is not usual:
        return "it has a forward of its own"
    weight = layer._parameters.get("weight")
    if type(weight) not in PLAIN or weight.dtype not in DTYPES or "bias" not in layer._parameters:
        return "its weight or bias is quantised, sharded or computed"
    if not launch.is_on_gpu(weight) or not weight.numel():
        return "its weight is not on a GPU"
    table = table_on(tables, weight.get_device())
    linear = linear_of(layer, weight.dtype, weight.shape)
    if lack := table.lack(linear):
        return lack
    return _subclass(layer.__class__, tuned_on(table, linear, weight.dtype, weight.device))


def linear_of(layer: Any, type_of_x: Any, shape: tuple[int, int]) -> Linear:
    layout: WeightLayout = "in_out" if _is_conv1d(layer) else "out_in"
    out, in_ = shape[:: 1 if layout == "out_in" else -1]
    dtype = DType.TF32 if launch.uses_tf32(type_of_x) else DTYPES[type_of_x]
    return Linear(
        dtype=dtype,
        out_dtype=dtype,
        in_features=in_,
        out_features=out,
        weight_layout=layout,
        ldx=in_,
        ldy=out,
        alpha=1,
        beta=0,
        epilogue=Epilogue.NONE if layer.bias is None else Epilogue.BIAS,
        residual=False,
        weight_dtype=None,
    )


def _is_conv1d(layer: Any) -> bool:
    """GPT-2's linear layer."""
    return type(layer).__name__ == "Conv1D" and type(layer).__module__.startswith("transformers.")


@cache
def _subclass(plain: Any, tuned: TunedLinear) -> type:
    """An eager step waits on the host, so most calls must reach PyTorch as soon as they would have.

    The time for deciding is won back from `Module.__getattr__`, by which `self.weight` is found.
    """
    index, long_sizes, tensor = tuned.index, tuned.long_sizes, torch.Tensor
    stream_of = torch._C._cuda_getCurrentRawStream
    is_capturing = torch._C._cuda_isCurrentStreamCapturing
    out_in, in_, short_calls = tuned.is_out_in, tuned.linear.in_features, tuned.short_calls

    def forward(self: Any, input: Any = None, x: Any = None) -> Any:
        if x is None:  # nn.Linear calls it `input`, and Conv1D `x`
            x = input
        try:
            weight, bias = self._parameters["weight"], self._parameters["bias"]
        except KeyError:
            counting.left(tuned.handle, "it has since been pruned, sharded or parametrized")
            return plain.forward(self, x)
        if type(x) is not tensor:
            counting.left(tuned.handle, "its input is a subclass of Tensor")
            return plain.forward(self, x)

        if is_dynamo_compiling():
            y = compile_or_warn(self, x, weight, bias)
        # A graph replays with no work on the host. The default stream, 0, cannot be captured.
        elif (size := x.numel()) in long_sizes or (stream_of(index) and is_capturing()):
            y = run_or_warn(self, x, weight, bias)
        else:
            short_calls[size // in_] += 1
            y = None
        if y is not None:
            return y
        if out_in:
            return functional.linear(x, weight, bias)
        return torch.addmm(bias, x.view(-1, x.size(-1)), weight).view(*x.shape[:-1], self.nf)

    def compile_or_warn(self: Any, x: Any, weight: Any, bias: Any) -> Any:
        if type(self) is plain or x.is_nested or _is_exporting():
            return None
        if x.dtype != tuned.dtype or x.device != tuned.device:
            counting.left(tuned.handle, UNLIKE)
        elif not _may_be_tuned(tuned, x):
            counting.untuned(tuned.handle, x, in_)
        elif cause := obstacle(x, weight, bias):
            counting.left(tuned.handle, cause)
            warn("compiled", cause, self.training)
        else:
            from tuner.pytorch import linear_operator

            return linear_operator.call(x, weight, bias, tuned.handle)
        return None

    def run_or_warn(self: Any, x: Any, weight: Any, bias: Any) -> Any:
        # A wrapper may still hold `forward` after the layer is restored.
        if type(self) is plain:
            return None
        if not tuned.serves(x):
            counting.untuned(tuned.handle, x, in_)
            return None
        if cause := obstacle(x, weight, bias) or _watcher():
            counting.left(tuned.handle, cause)
        elif (y := tuned.run(x, weight, bias)) is not None:
            return y
        if stream_of(index) and is_capturing():
            warn("captured", cause or UNFIT.reason, self.training)
        return None

    return subclass(plain, dict, forward=forward)


def subclass(plain: type, plain_state: Callable[[Any], Any], **members: Any) -> type:
    def reduce(self: Any, _protocol: int) -> Any:
        """This class lives in one process, so a pickle or a copy gets the plain one."""
        return (
            vars(copyreg)["_reconstructor"],
            (plain, object, None),
            plain_state(self.__getstate__()),
        )

    return type(
        plain.__name__, (plain,), members | {"__reduce_ex__": reduce, "__module__": __name__}
    )


def saver(plain: type, plain_state: Callable[[Any], Any]) -> Callable[..., None]:
    """A `_save_to_state_dict` that gives what the plain class would."""

    def save(self: Any, *arguments: Any) -> None:
        twin: Any = object.__new__(plain)
        twin.__dict__ = plain_state(vars(self))
        twin._save_to_state_dict(*arguments)

    return save


# Dynamo calls this as it compiles, and leaves it out of the graph.
@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def warn(how: str, cause: str, training: bool) -> None:
    if not (training and cause == _GRAD):
        warnings.warn(f"a switched layer was {how} untuned: {cause}", stacklevel=1)


def obstacle(x: Any, weight: Any, bias: Any, scales: Any = None) -> str | None:
    """None if PyTorch would just multiply: with no gradient, cast or other meaning."""
    if _is_exporting():
        return "it is being exported, and our operators live only in this process"
    if type(weight) not in PLAIN or not (bias is None or type(bias) in PLAIN):
        return "its weight or bias is a subclass of Tensor"
    if scales is not None and type(scales) not in PLAIN:
        return "its scales are a subclass of Tensor"
    if torch.is_grad_enabled() and (
        x.requires_grad
        or weight.requires_grad
        or (bias is not None and bias.requires_grad)
        or (scales is not None and scales.requires_grad)
    ):
        return _GRAD
    if torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda") != x.dtype:
        return "autocast changes its type"
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return "it runs under a transform"
    return None if x.layout is torch.strided and not x.is_nested else "its input is not dense"


def _is_exporting() -> bool:
    """Up to PyTorch 2.11, `is_exporting()` is true under `torch.compile` too."""
    return bool(torch.compiler._is_exporting_flag)


def is_watched() -> bool:
    """A tracer or a mode would not see our launch. One that only sets the device need not."""
    modes = (type(mode) is not DeviceContext for mode in _get_current_function_mode_stack())
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing() or any(modes))


def _watcher() -> str | None:
    if is_watched():
        return "a tracer or a mode is watching"
    return launch.REPLACED if launch.is_replaced() else None


def _may_be_tuned(tuned: TunedLinear, x: Any) -> bool:
    """Adds no guard, so a dynamic token count never compiles again on our account."""
    return not all(
        statically_known_true(x.numel() < least) or statically_known_true(x.numel() > most)
        for least, most in tuned.spans
    )
