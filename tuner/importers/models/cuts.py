"""Says how engines cut the modules that are neither plain attention nor a block's MLP.

The first matrices of linear attention and of state-space mixers hold several kinds of rows, and
each GPU takes its heads of every kind.
"""

from typing import Any

from tuner.importers.shares import Cut, Span

# These join a tower to a model. vLLM cuts the first child by its outputs, and any other by inputs.
_ADAPTERS = {
    "PatchMerger": ("linear_fc1", "linear_fc2"),
    "Llama4VisionMLP2": ("fc1", "fc2"),
    "Llama4UnfoldConvolution": ("linear",),
    "Llama4MultiModalProjector": ("linear_1",),
}


def cuts_in(module: Any) -> dict[str, Cut]:
    """Returns them by the name of each child. It is empty unless all of them are as expected."""
    for read in (_gated_delta_net, _mamba_2, _mamba_1, _short_convolution, _adapter):
        try:
            cuts = {name: x for name, x in read(module).items() if hasattr(module, name)}
        except AttributeError:
            continue
        if cuts and all(_fits(cut, getattr(module, name)) for name, cut in cuts.items()):
            return cuts
    return {}


def _fits(cut: Cut, layer: Any) -> bool:
    size = getattr(layer, "in_features" if cut.by_columns else "out_features", None)
    return size == sum(x.size for x in cut.spans)


def _rows(*spans: Span) -> Cut:
    return Cut(spans)


def _columns(span: Span) -> Cut:
    return Cut((span,), by_columns=True)


def _gated_delta_net(x: Any) -> dict[str, Cut]:
    keys, values = Span(x.key_dim, x.num_k_heads), Span(x.value_dim, x.num_v_heads)
    one_for_a_head = Span(x.num_v_heads, x.num_v_heads)
    return {
        "in_proj_qkv": _rows(keys, keys, values),
        # Qwen3-Next has each key head's rows of every kind together.
        "in_proj_qkvz": _rows(Span(2 * (keys.size + values.size), keys.heads)),
        "in_proj_ba": _rows(Span(2 * values.heads, keys.heads)),
        **dict.fromkeys(("q_proj", "k_proj"), _rows(keys)),
        **dict.fromkeys(("v_proj", "g_proj", "in_proj_z"), _rows(values)),
        **dict.fromkeys(("a_proj", "b_proj", "in_proj_a", "in_proj_b"), _rows(one_for_a_head)),
        **dict.fromkeys(("o_proj", "out_proj"), _columns(values)),
    }


def _mamba_2(x: Any) -> dict[str, Cut]:
    inner, steps = Span(x.intermediate_size, x.num_heads), Span(x.num_heads, x.num_heads)
    state = Span(x.n_groups * x.ssm_state_size, x.n_groups, repeats=True)
    return {"in_proj": _rows(inner, inner, state, state, steps), "out_proj": _columns(inner)}


def _mamba_1(x: Any) -> dict[str, Cut]:
    inner = Span(x.x_proj.in_features)
    firsts = {"in_proj": _rows(inner, inner), "dt_proj": _rows(Span(x.dt_proj.out_features))}
    return firsts | {"x_proj": _columns(inner), "out_proj": _columns(inner)}


def _short_convolution(x: Any) -> dict[str, Cut]:
    inner = Span(x.conv.groups)
    return {
        "in_proj": _rows(inner, inner, inner),
        "out_proj": _columns(Span(x.out_proj.in_features)),
    }


def _adapter(x: Any) -> dict[str, Cut]:
    for first, *rest in (y for kind, y in _ADAPTERS.items() if type(x).__name__.endswith(kind)):
        inner = Span(getattr(x, first).out_features)
        return {first: _rows(inner)} | dict.fromkeys(rest, _columns(inner))
    return {}
