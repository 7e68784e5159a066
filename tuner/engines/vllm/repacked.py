"""4-bit linear layers, which hold their weights in our layout in place of vLLM's."""

from typing import Any

import torch
from vllm.model_executor.utils import refill_derived

from tuner.engines.layer import EngineLayer
from tuner.engines.vllm.stored import Repacking, stored_format, take_over


def keys_of(layer: Any) -> dict[str, object]:
    stored = stored_format(layer)
    assert stored
    if hasattr(layer, "embedding_dim"):  # the head
        out, in_ = layer.num_embeddings_per_partition, layer.embedding_dim
    else:
        out = sum(layer.output_partition_sizes)
        in_ = getattr(layer, "input_size_per_partition", layer.input_size)
    keys = {"dtype": layer.params_dtype, "out_features": out, "in_features": in_}
    return keys | stored.keys | {"epilogue": "none" if layer.bias is None else "bias"}


def take(layer: Any, tuned: EngineLayer) -> None:
    take_over(layer, LinearMethod, tuned)


class LinearMethod(Repacking):
    no_bias: Any = None

    def process_weights_after_loading(self, layer: Any) -> None:
        self.stored.put(layer, self.stored.packed(layer))
        if layer.bias is not None:  # Only the first rank of a layer that is cut by inputs adds it.
            refill_derived(self, "no_bias", torch.zeros_like(layer.bias.data))

    def apply(self, layer: Any, x: Any, bias: Any = None) -> Any:
        x, arrays = x.contiguous(), self.stored.arrays(layer)
        if self.no_bias is None and bias is not None:
            return self.tuned(x, *arrays, None) + bias
        return self.tuned(x, *arrays, self.no_bias if bias is None else bias)
