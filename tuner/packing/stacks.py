"""Stacked experts: each tensor has a leading axis, and is otherwise a linear layer's."""

from collections.abc import Callable, Mapping
from typing import Any

from tuner.core.errors import InputError
from tuner.packing import arrays
from tuner.packing.packed import Packed

# With one axis, these serve every expert.
_SHARED = "weight_shape", "weight_g_idx", "g_idx"


def is_shared(name: str, tensor: Any) -> bool:
    return name in _SHARED and len(tensor.shape) <= 1


def is_stack(weight: Any, scales: Any) -> bool:
    """One matrix in blocks of bytes may have three axes too, but then its scales have two."""
    if arrays.type_of(weight) == "uint8" and len(weight.shape) == 3:
        return len(scales.shape) == 3
    return len(weight.shape) > 2


def pack(read: Callable[..., Packed], tensors: Mapping[str, Any]) -> Packed:
    """`read` packs one expert. The weight is the first of the tensors."""
    first, weight = next(iter(tensors.items()))
    own = {name: x for name, x in tensors.items() if not is_shared(name, x)}
    if not (count := weight.shape[0]):
        raise InputError(f"{first} is {list(weight.shape)}, which is a stack of no experts")
    for name, x in own.items():
        if tuple(x.shape[:1]) != (count,):
            reason = f"{first} is a stack of {count} experts, so {name} must be [{count}, ...]"
            raise InputError(f"{reason}, not {list(x.shape)}")

    stacks: dict[str, Any] = {}
    for expert in range(count):
        try:
            one = read(**{**tensors, **{name: x[expert] for name, x in own.items()}})
        except InputError as error:
            raise InputError(f"expert {expert} of {count}: {error}") from error
        # Whole bytes keep the checkpoint's layout, so such a weight needs no second copy.
        is_kept = one.weight.dtype == weight.dtype and arrays.type_of(weight) != "uint8"
        for name in ("scales", "zero_points") if is_kept else ("weight", "scales", "zero_points"):
            if (part := getattr(one, name)) is not None:
                if not expert:
                    stacks[name] = arrays.empty(part, (count, *part.shape), part.dtype)
                arrays.bits_of(stacks[name])[expert] = arrays.bits_of(part)
    if "weight" not in stacks:
        stacks["weight"] = arrays.row_major(weight)
    return Packed(one.quantization, **stacks)


def gate_rows_first(stack: Any) -> Any:
    """A copy of [experts, rows, ...] with the even rows, and then the odd ones.

    gpt-oss alternates the gate's rows and the up rows. Give this its `gate_up_proj_blocks` and
    `gate_up_proj_scales` before `pack`, and its `gate_up_proj_bias`. In 16 bits its weights are
    [experts, in, out], so give `gate_up_proj.mT`.
    """
    arrays.check_together({"the stack": stack})
    if len(stack.shape) < 2 or stack.shape[1] % 2:
        wanted = "[experts, rows, ...] with an even number of rows"
        raise InputError(f"the stack must be {wanted}, not {list(stack.shape)}")
    with arrays.device_of(stack):
        bits, half = arrays.bits_of(stack), stack.shape[1] // 2
        ordered = arrays.empty(bits, tuple(bits.shape), bits.dtype)
        ordered[:, :half], ordered[:, half:] = bits[:, 0::2], bits[:, 1::2]
        return ordered.view(stack.dtype)
