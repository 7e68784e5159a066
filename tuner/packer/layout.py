"""What a packed file holds: each tensor's name, type and shape. This is a stored format."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tuner.core.dtypes import DType
from tuner.core.errors import InputError
from tuner.importers.models.deployment import Deployment
from tuner.importers.models.model_lines import names_of
from tuner.importers.serving.gpus import Gpus
from tuner.importers.weight import Weight, indices

FORMAT, VERSION = "gemm-tuner", 1
# As safetensors spells each type, and as PyTorch does.
SPELLINGS = {
    DType.FP16: ("F16", "float16"),
    DType.BF16: ("BF16", "bfloat16"),
    DType.FP32: ("F32", "float32"),
    DType.TF32: ("F32", "float32"),
    DType.FP64: ("F64", "float64"),
    DType.FP8_E4M3: ("F8_E4M3", "float8_e4m3fn"),
    DType.INT8: ("I8", "int8"),
    DType.UINT8: ("U8", "uint8"),
}


class Slot(NamedTuple):
    dtype: str  # as safetensors spells it
    shape: tuple[int, ...]


def file_names(gpus: Gpus) -> list[str]:
    return [f"rank-{rank}-of-{gpus.count}.safetensors" for rank in range(gpus.count)]


def metadata(gpus: Gpus, rank: int) -> dict[str, str]:
    facts = {"format": FORMAT, "version": VERSION, "rank": rank, "gpus": gpus.count}
    facts |= {"tensor_parallel": gpus.tensor_parallel, "expert_parallel": gpus.expert_parallel}
    return {key: str(value) for key, value in facts.items()}


@dataclass(frozen=True)
class Product:
    """A linear layer, or one of the two products of an experts layer."""

    layer: str  # its name in the config, and its index in the model: `mlp_down_proj.3`
    weight: Weight
    which: str = ""  # of an experts layer's two, as a call names it

    @property
    def block(self) -> str:
        """The path of the model's block that it is in, or else its own."""
        block = re.match(r"(.*?\.)?\d+(?=\.)", self.weight.path)
        return block[0] if block else self.weight.path

    @property
    def is_transposed(self) -> bool:
        """A plain linear layer keeps the model's layout, which its config states."""
        return self.weight.layout == "in_out" and not (self.which or self.weight.format.is_ours)

    @cached_property
    def arrays(self) -> dict[str, tuple[DType, tuple[int, ...]]]:
        """Those of one matrix, by their roles, and with a row for each output."""
        x = self.weight
        own, sizes = x.format.quantization, (x.groups * x.out_features, x.in_features)
        arrays: dict[str, tuple[DType, tuple[int, ...]]] = {"weight": (x.dtype, sizes)}
        if x.format.is_ours:
            grid = own.weight_grid.shape(*sizes)
            arrays = {"weight": own.stored_as(*sizes), "scales": (own.scale_dtype(x.dtype), grid)}
            if own.zero_points:
                arrays["zero_points"] = DType.UINT8, grid
        if x.bias:
            arrays["bias"] = x.dtype, sizes[:1]
        return arrays

    def name_of(self, role: str) -> str:
        own = f"{self.which}_{role}".removesuffix("_weight") if self.which else role
        return f"{self.layer}.{own}"

    def stored(self, role: str) -> Slot:
        dtype, shape = self.arrays[role]
        x, shape = self.weight, shape[::-1] if self.is_transposed else shape
        if x.groups > 1:
            shape = x.groups, shape[0] // x.groups, *shape[1:]
        return Slot(SPELLINGS[dtype][0], (x.experts, *shape) if x.is_stack else shape)


def products_of(model: Deployment) -> list[Product]:
    products: list[Product] = []
    for weight, name in zip(model.layers, names_of(model.layers), strict=True):
        if weight.dtype not in SPELLINGS or weight.dtype.size == 1:
            raise InputError(f"pack does not quantise, and so cannot write {weight.dtype} weights")
        if weight.groups > 1 and weight.out_features % weight.format.quantization.weight_grid.rows:
            raise InputError(f"the groups of {weight.path} end inside its blocks of scales")
        layer = ".".join([name, *(indices(weight.path) or ["0"])])
        if weight.down:
            products += Product(layer, weight, "gate_up"), Product(layer, weight.down, "down")
        else:
            products.append(Product(layer, weight))
    return products
