"""Lists the matrices that vLLM builds for a model on one rank, and compares a config with them.

    PYTHONPATH=build/vllm python -m benchmarks.vllm_shapes FOLDER --tensor-parallel 8 --config X

It needs only the folder's config.json: no GPU, and no weights. It exits with 1 if the config
differs, and with 2 if vLLM does not build the model.
"""

import argparse
import re
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import vllm_meta
from tuner.config import load_config


class Dense(NamedTuple):
    in_features: int
    out_features: int


class Routed(NamedTuple):
    experts: int
    top_k: int
    hidden_size: int
    intermediate_size: int


class Matrix(NamedTuple):
    path: str  # with a star for each index
    shape: Dense | Routed
    details: str


def matrices(
    folder: Path, gpus: int = 1, by_experts: bool = False, text_only: bool = False, rank: int = 0
) -> Counter[Matrix]:
    """Counts each kind of matrix on a rank. vLLM must already take this process for a card.

    The tests' card will do for most models. Latent attention, experts in FP8 blocks and some
    multimodal models need `pose_as_default_install`, and so a process of their own.
    """
    return Counter(_found(vllm_meta.construct(folder, gpus, by_experts, text_only, rank)))


def _found(model: Any) -> Iterator[Matrix]:
    from vllm.model_executor.layers.fused_moe import RoutedExperts
    from vllm.model_executor.layers.linear import LinearBase
    from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead

    modules = dict(model.named_modules())
    # Some models with tied weights make no head, and multiply by the embedding itself.
    has_head = any(isinstance(x, ParallelLMHead) for x in modules.values())
    for path, x in modules.items():
        pattern = re.sub(r"\.\d+(?=\.|$)", ".*", path)
        if isinstance(x, RoutedExperts):
            yield _routed(pattern, x)
        elif isinstance(x, ParallelLMHead) or (not has_head and path.endswith("embed_tokens")):
            shape = Dense(x.embedding_dim, x.num_embeddings_per_partition)
            yield Matrix(pattern, shape, _details(x, f"vocabulary={x.org_vocab_size}"))
        elif isinstance(x, torch.nn.Linear):
            yield Matrix(pattern, Dense(x.in_features, x.out_features), _details(x))
        elif isinstance(x, LinearBase) and _is_called(path, modules):
            parts = getattr(x, "output_partition_sizes", [x.output_size])
            shape = Dense(getattr(x, "input_size_per_partition", x.input_size), sum(parts))
            yield Matrix(pattern, shape, _details(x, f"parts={parts}" if parts[1:] else ""))


def _is_called(path: str, modules: dict[str, Any]) -> bool:
    """Some linear layers only hold a convolution's weights, or load those of a fused layer."""
    parent, _, name = path.rpartition(".")
    is_fused = name in ("wk", "weights_proj") and f"{parent}.wk_weights_proj" in modules
    return not is_fused and not name.endswith(("conv", "conv1d"))


def _routed(path: str, layer: Any) -> Matrix:
    """The shape has what a rank loads, without the padding that only vLLM's kernels need."""
    moe = layer.moe_config
    inner = moe.intermediate_size_per_partition_unpadded
    if "Mxfp4" in type(layer.quant_method).__name__:  # gpt-oss's loader deals whole groups.
        inner += -inner % 32
    sizes = moe.hidden_dim_unpadded, inner
    facts = (
        f"total_experts={layer.global_num_experts}",
        f"allocated_hidden={moe.hidden_dim}",
        f"allocated_intermediate={moe.intermediate_size_per_partition}",
        layer.activation.value,
        "bias" if moe.has_bias else "",
    )
    shape = Routed(layer.local_num_experts, layer.top_k, *sizes)
    return Matrix(path, shape, _details(layer, *facts))


def _details(layer: Any, *facts: str) -> str:
    """Names the layer's class, its method, and the kernels that the method chose."""
    words = [type(layer).__name__, *facts, "" if getattr(layer, "bias", None) is None else "bias"]
    for owner in filter(None, (getattr(layer, x, None) for x in ("quant_method", "scheme"))):
        words.append(type(owner).__name__)
        for key, value in vars(owner).items():
            if key.endswith("backend") and hasattr(value, "name"):
                words.append(f"backend={value.name}")
            elif type(value).__name__.endswith("Kernel"):
                words.append(type(value).__name__)
            elif key == "moe_block_shape" and value:
                words.append(f"block={value}")
    return " ".join(filter(None, words))


def differences(built: Counter[Matrix], config: Path) -> list[str]:
    """Returns a line for each shape that vLLM and the config have a different number of."""
    surplus: Counter[Dense | Routed] = Counter()
    names: dict[Dense | Routed, list[str]] = {}
    entries = [(x.path, x.shape, count) for x, count in built.items()]
    for layer in load_config(config).layers:
        kind, described = (Routed, layer.experts) if layer.experts else (Dense, layer.linear)
        if described:
            shape = kind(*(getattr(described, x) for x in kind._fields))
            entries.append((layer.name, shape, -layer.count))
    for name, shape, count in entries:
        surplus[shape] += count
        names.setdefault(shape, []).append(name)
    return [
        f"only {'vLLM' if count > 0 else 'the config'} has {abs(count)} × {shape}"
        f" ({', '.join(names[shape])})"
        for shape, count in surplus.items()
        if count
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="holds the model's config.json")
    sharding = parser.add_mutually_exclusive_group()
    sharding.add_argument("--tensor-parallel", type=int, default=1, metavar="N")
    sharding.add_argument("--expert-parallel", type=int, metavar="N")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--text-only", action="store_true")
    parser.add_argument("--config", type=Path, help="a config from `gemm-tuner import --fuse`")
    options = parser.parse_args()
    by_experts = options.expert_parallel is not None
    gpus = options.expert_parallel if by_experts else options.tensor_parallel
    if not (options.folder / "config.json").is_file():
        parser.error(f"{options.folder} has no config.json")
    if not 0 <= options.rank < gpus:
        parser.error(f"a group of {gpus} has no rank {options.rank}")

    vllm_meta.pose_as_default_install()
    try:
        built = matrices(options.folder, gpus, by_experts, options.text_only, options.rank)
    except Exception as error:
        traceback.print_exc()
        print(f"vLLM did not build it: {error!r}")
        return 2
    for x, count in built.items():
        print(f"{count:3} × {x.path}  {x.shape}  {x.details}")
    if not options.config:
        return 0
    lines = differences(built, options.config)
    print("\n".join(lines) or "The config has the same shapes.")
    return 1 if lines else 0


if __name__ == "__main__":
    sys.exit(main())
