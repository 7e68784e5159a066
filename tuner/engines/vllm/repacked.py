"""Packed linear layers, which hold their weights in our layout in place of vLLM's."""

from typing import Any

from tuner.engines.vllm.modules import epilogue_of, is_head, refill_zero_bias
from tuner.engines.vllm.stored import Repacking, Stored


def keys_of(layer: Any, stored: Stored) -> dict[str, object]:
    if is_head(layer):
        out, in_ = layer.num_embeddings_per_partition, layer.embedding_dim
    else:
        out = sum(layer.output_partition_sizes)
        in_ = getattr(layer, "input_size_per_partition", layer.input_size)
    keys = {"dtype": layer.params_dtype, "out_features": out, "in_features": in_}
    return keys | stored.keys | {"epilogue": epilogue_of(layer)}


class LinearMethod(Repacking):
    zero_bias: Any = None

    def process_weights_after_loading(self, layer: Any) -> None:
        self.stored.put(layer, self.stored.packed(layer))
        refill_zero_bias(self, layer)

    def apply(self, layer: Any, x: Any, bias: Any = None) -> Any:
        x, arrays = x.contiguous(), self.stored.arrays(layer)
        if self.zero_bias is None and bias is not None:
            return self.tuned(x, *arrays, None) + bias
        return self.tuned(x, *arrays, self.zero_bias if bias is None else bias)
