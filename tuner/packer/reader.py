"""Reads one of the model's matrices from the checkpoint, and brings it into our layout."""

from typing import Any, NamedTuple

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.formats.checkpoints import UNUSED, pack
from tuner.importers.tensors.contents import Contents, StoredPiece
from tuner.importers.weight import Weight
from tuner.packer.checks import form_of
from tuner.packer.layout import SPELLINGS, Product
from tuner.packing import stacks


class Piece(NamedTuple):
    """Consecutive rows of one of the model's matrices."""

    stem: str  # its name in the checkpoint
    first: int  # the row of the model's matrix that its own first row is
    arrays: dict[str, Any]  # by role, each with its rows first


def torch_type(dtype: DType) -> Any:
    import torch

    return getattr(torch, SPELLINGS[dtype][1])


class Reader:
    def __init__(self, contents: Contents, matrices: list[Weight]) -> None:
        self._contents, self._matrices = contents, {x.path: x for x in matrices}
        self._stacks: dict[str, Any] = {}

    def pieces(self, path: str, expert: int, product: Product) -> list[Piece]:
        matrix, stored = self._matrices[path], self._contents.pieces[path]
        pieces = []
        for piece in (stored.get(None) or stored[expert]).values():
            try:
                arrays = _arrays(matrix, piece, self._tensors(matrix, piece, expert), product)
            except InputError as error:
                raise InputError(f"{piece.stem}: {error}") from error
            first = piece.slot * piece.shape_in(matrix)[0] - piece.before
            pieces.append(Piece(piece.stem, first, arrays))
        return pieces

    def forget(self) -> None:
        """Frees the stacks, which are kept while their experts are read one by one."""
        self._stacks.clear()

    def _tensors(self, matrix: Weight, piece: StoredPiece, expert: int) -> dict[str, Any]:
        tensors = {}
        for part, name in piece.tensors.items():
            if part in UNUSED:
                continue
            tensor = (
                self._stacks[name] if name in self._stacks else self._contents.shards.read(name)
            )
            if piece.is_stack:
                self._stacks[name] = tensor
                if tensor.shape[:1] == (matrix.experts,) and not stacks.is_shared(part, tensor):
                    tensor = tensor[expert]
            tensors[part] = tensor.T if piece.by_columns and tensor.ndim == 2 else tensor
        return tensors


def _arrays(
    matrix: Weight, piece: StoredPiece, tensors: dict[str, Any], product: Product
) -> dict[str, Any]:
    dtype, bias = product.weight.dtype, tensors.pop("bias", None)
    arrays = _packed(matrix, piece, tensors, dtype) if matrix.quantised else tensors
    if matrix.quantised and not product.weight.format.is_ours:
        arrays = {"weight": matrix.format.quantization.dequantise(**arrays)}
    if not product.weight.format.is_ours:
        arrays = {"weight": _cast("its weight", arrays["weight"], dtype)}
    elif (own := product.weight.format.quantization) != matrix.format.quantization:
        times = matrix.format.quantization.weight_grid.depth // own.weight_grid.depth
        arrays |= {x: y.repeat_interleave(times, 1) for x, y in arrays.items() if x != "weight"}
    if bias is not None and matrix.bias:
        arrays["bias"] = _cast("its bias", bias, dtype)
    elif bias is not None and bias.any():  # AutoGPTQ gives every layer a bias, of zeros
        raise InputError("it has a bias, which the model's config lacks")
    if product.weight.alternates and piece.is_stack:
        if len({*map(len, arrays.values())}) > 1:
            raise InputError("a block of its scales has rows of both the gate and up")
        arrays = {role: stacks.gate_rows_first(x[None])[0] for role, x in arrays.items()}
    return arrays


def _packed(
    matrix: Weight, piece: StoredPiece, tensors: dict[str, Any], dtype: DType
) -> dict[str, Any]:
    own, form = matrix.format.quantization, form_of(matrix, piece)
    name = form.needed[1]
    if own.scale_dtype(DType.BF16) is DType.BF16:  # they have x's type
        stored = DType.FP16 if tensors[name].dtype == torch_type(DType.FP16) else DType.BF16
        tensors[name] = _cast(name, tensors[name], dtype if dtype.is_half else stored)
    elif tensors[name].numel() == 1 and not own.weight_grid.depth:
        tensors[name] = tensors[name].reshape(())  # in a small matrix, [1, 1] could be a block's
    packed = pack(form.source, symmetric=not own.zero_points, **tensors)
    if own.zero_points and packed.zero_points is None:
        raise InputError("its zero points are missing, which the config says that it has")
    sizes = piece.shape_in(matrix)
    shapes = own.word, own.stored_as(*sizes)[1], own.weight_grid.shape(*sizes)
    if (packed.quantization, packed.weight.shape, packed.scales.shape) != shapes:
        found = ", ".join(f"{part} {list(x.shape)}" for part, x in tensors.items())
        raise InputError(f"{found} are not {own} weights of {sizes[0]}x{sizes[1]}")
    return {role: x for role, x in vars(packed).items() if hasattr(x, "shape")}


def _cast(what: str, tensor: Any, dtype: DType) -> Any:
    cast = tensor.to(torch_type(dtype))
    # The extremes take no memory to find, and are NaN if any number is.
    if not all(x.isfinite() for x in cast.aminmax()):
        if all(x.isfinite() for x in tensor.aminmax()):
            raise InputError(f"{what} has numbers too large for {dtype}; add --dtype bf16")
        raise InputError(f"{what} holds a NaN or an infinity")
    return cast
