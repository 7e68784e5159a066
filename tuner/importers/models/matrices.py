"""Lists the weight matrices of a model that transformers has built."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tuner.core.model import WeightLayout
from tuner.importers.models.bare_parameters import layout_in_use
from tuner.importers.models.cuts import cuts_in
from tuner.importers.models.extras import towers_of
from tuner.importers.models.own_forward import groups_in_forward
from tuner.importers.models.row_orders import order_in
from tuner.importers.shares import Cut, RowOrder
from tuner.importers.weight import Weight

# Beside experts, these choose or weigh them. Elsewhere a gate is a part of an MLP.
_GATES = "gate", "gating", "shared_expert_gate"


@dataclass
class ModelMatrices:
    is_tower: Callable[[str], bool]  # of a path
    weights: list[Weight] = field(default_factory=list)
    convolutions: list[str] = field(default_factory=list)
    # These are the matrices in no product that we know, with how many numbers each has.
    unexplained: dict[str, int] = field(default_factory=dict)
    own_forwards: list[str] = field(default_factory=list)  # subclasses of nn.Linear that have one
    other_tensors: list[str] = field(default_factory=list)  # by our names and the checkpoint's

    def of_text(self) -> "ModelMatrices":
        return replace(
            self,
            weights=[x for x in self.weights if not x.is_tower],
            convolutions=[x for x in self.convolutions if not self.is_tower(x)],
            unexplained={x: n for x, n in self.unexplained.items() if not self.is_tower(x)},
        )


@dataclass(frozen=True)
class _Place:
    """What a module has from itself, or else from the nearest one around it."""

    path: str = ""
    heads: int | None = None
    section: str = ""
    in_router: bool = False
    # These are a module's own, and come from its parent.
    cut: Cut | None = None
    order: RowOrder = RowOrder.UNKNOWN
    has_keys_as_values: bool = False


def find_matrices(nn: Any, model: Any, stored: Callable[[str], str]) -> ModelMatrices:
    sections = dict(_sections(model.config, ""))
    found = ModelMatrices(towers_of(model))
    kept = model._keep_in_fp32_modules or ()
    head = model.get_output_embeddings()
    embeddings = {id(x.weight) for x in model.modules() if isinstance(x, nn.Embedding)}
    for module, place in _walk(model, _Place(), sections):
        if isinstance(module, nn.Embedding):
            continue
        if hasattr(module, "kernel_size") and hasattr(module, "weight"):
            found.convolutions.append(place.path)
            continue
        groups: int | None = 1
        if isinstance(module, nn.Linear) and type(module).forward is not nn.Linear.forward:
            groups = groups_in_forward(module)
            found.own_forwards.append(place.path)
        own = dict(module.named_parameters(recurse=False))
        for name, tensor in own.items():
            is_vector = sum(size > 1 for size in tensor.shape) < 2
            if not tensor.numel() or (is_vector and not isinstance(module, nn.Linear)):
                continue
            full_name = f"{place.path}.{name}".lstrip(".")
            where = full_name.removesuffix(".weight")
            if groups and tensor.ndim in (2, 3) and (layout := _layout(nn, module, name)):
                out, in_ = tensor.shape[-2:][:: 1 if layout == "out_in" else -1]
                weight = Weight(
                    path=where,
                    in_features=in_,
                    out_features=out // groups,
                    groups=groups,
                    layout=layout,
                    bias=name.removesuffix("weight").removesuffix("_") in _biased(own),
                    experts=tensor.shape[0] if tensor.ndim == 3 else 1,
                    heads=place.heads,
                    is_head=module is head,
                    is_router=place.in_router,
                    remark="Shares the embedding's weights." if id(tensor) in embeddings else "",
                    stored_as=stored(full_name).removesuffix(".weight"),
                    classes=_classes(module, tensor.ndim == 3 or "expert" in where),
                    is_kept=any(f".{x}." in f".{full_name}." for x in kept),
                    section=place.section,
                    is_tied=id(tensor) in embeddings,
                    is_tower=found.is_tower(where),
                    has_keys_as_values=place.has_keys_as_values,
                    cut=place.cut,
                    order=place.order if name == "weight" else order_in(module, name),
                )
                found.weights.append(weight)
            elif "bias" not in name and tensor.ndim > 1:
                found.unexplained[where] = tensor.numel()
    listed = {x.path for x in found.weights}
    for name in model.state_dict():
        if (path := name.removesuffix(".weight")) not in listed:
            found.other_tensors += path, stored(name)
    return found


def _sections(config: Any, section: str) -> Iterator[tuple[int, str]]:
    yield id(config), section
    for key, value in vars(config).items():
        if hasattr(value, "sub_configs"):
            yield from _sections(value, f"{section}{key}.")


def _walk(module: Any, place: _Place, sections: dict[int, str]) -> Iterator[tuple[Any, _Place]]:
    section = sections.get(id(getattr(module, "config", None)), place.section)
    place = replace(place, heads=_heads(module) or place.heads, section=section)
    yield module, place
    children = dict(module.named_children())
    has_experts = any("expert" in name for name in children)
    cuts, lacks_values = cuts_in(module), getattr(module, "v_proj", module) is None
    for name, child in children.items():
        routes = name == "router" or type(child).__name__.endswith("Router")
        routes |= has_experts and (name in _GATES or "router" in name)
        path = f"{place.path}.{name}".lstrip(".")
        own = replace(
            place,
            path=path,
            in_router=place.in_router or routes,
            cut=cuts.get(name),
            order=order_in(module, name) if hasattr(child, "weight") else RowOrder.UNKNOWN,
            has_keys_as_values=lacks_values,
        )
        yield from _walk(child, own, sections)


def _heads(module: Any) -> int | None:
    config = getattr(module, "config", None)
    try:
        heads = getattr(module, "num_heads", None) or getattr(config, "num_attention_heads", None)
    except RuntimeError:  # a config refuses to give one count if its layers differ
        return None
    return heads if isinstance(heads, int) else None


def _classes(module: Any, is_expert: bool) -> tuple[str, ...]:
    """Experts were linear layers when they were quantised, and are stacked on loading."""
    own = tuple(kind.__name__ for kind in type(module).__mro__)
    return (*own, "Linear") if is_expert else own


def _layout(nn: Any, module: Any, name: str) -> WeightLayout | None:
    if name == "weight" and type(module).__name__ == "Conv1D":
        return "in_out"
    if name.endswith("weight") and isinstance(module, nn.Linear | nn.MultiheadAttention):
        return "out_in"
    return layout_in_use(type(module), name)


def _biased(parameters: dict[str, Any]) -> set[str]:
    """Returns the stems with a bias: `bias` goes with `weight`, and `down_bias` with `down`."""
    return {x.removesuffix("bias").removesuffix("_") for x in parameters if x.endswith("bias")}
