"""Measures the time and memory of `gemm-tuner pack` on a checkpoint, and on one ten times as large.

    python -m benchmarks.pack_cost FOLDER

It needs no GPU. The checkpoints have Qwen3-30B-A3B's blocks in AWQ, with random numbers. They and
their packed files take 19 GB in FOLDER while it runs.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

HIDDEN, INNER, EXPERTS, WORDS, GROUP = 2048, 768, 128, 32000, 128
CONFIG = {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "dtype": "float16",
    "hidden_size": HIDDEN,
    "moe_intermediate_size": INNER,
    "num_experts": EXPERTS,
    "vocab_size": WORDS,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "quantization_config": {"quant_method": "awq", "bits": 4, "group_size": GROUP},
}


def write(folder: Path, blocks: int) -> None:
    import torch
    from safetensors.torch import save_file

    def awq(name: str, in_: int, out: int) -> dict[str, torch.Tensor]:
        rows = {"qweight": in_, "qzeros": in_ // GROUP}
        own = {x: torch.randint(2**31, (n, out // 8), dtype=torch.int32) for x, n in rows.items()}
        own["scales"] = torch.rand(in_ // GROUP, out).half()
        return {f"{name}.{part}": x for part, x in own.items()}

    block = {"mlp.gate.weight": torch.rand(EXPERTS, HIDDEN).half()}
    norms = {"input_layernorm": HIDDEN, "post_attention_layernorm": HIDDEN}
    for name, size in (norms | {"self_attn.q_norm": 128, "self_attn.k_norm": 128}).items():
        block[f"{name}.weight"] = torch.ones(size).half()
    for name, out in {"q": 4096, "k": 512, "v": 512}.items():
        block |= awq(f"self_attn.{name}_proj", HIDDEN, out)
    block |= awq("self_attn.o_proj", 4096, HIDDEN)
    for expert in (f"mlp.experts.{x}" for x in range(EXPERTS)):
        block |= awq(f"{expert}.gate_proj", HIDDEN, INNER) | awq(f"{expert}.up_proj", HIDDEN, INNER)
        block |= awq(f"{expert}.down_proj", INNER, HIDDEN)
    for index in range(blocks):
        named = {f"model.layers.{index}.{name}": x for name, x in block.items()}
        save_file(named, folder / f"block-{index}.safetensors")
    ends = {
        f"{x}.weight": torch.rand(WORDS, HIDDEN).half() for x in ("lm_head", "model.embed_tokens")
    }
    save_file(ends | {"model.norm.weight": torch.ones(HIDDEN).half()}, folder / "ends.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG | {"num_hidden_layers": blocks}))


def cost(*arguments: object) -> tuple[float, float]:
    """Returns a command's seconds, and its most resident megabytes."""
    command = [sys.executable, "-m", "tuner", *map(str, arguments), "--fuse", "--tensor-parallel=2"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main(parent: str) -> None:
    print(f"The largest tensor has {WORDS * HIDDEN * 2 / 1e6:.0f} MB.")
    for blocks in (2, 28):
        with TemporaryDirectory(dir=parent) as scratch:
            folder = Path(scratch)
            # A child's peak counts its parent's memory, so this process stays small.
            writer = multiprocessing.Process(target=write, args=(folder, blocks))
            writer.start()
            writer.join()
            size = sum(x.stat().st_size for x in folder.iterdir()) / 1e9
            before, (seconds, memory) = (
                cost("import", folder),
                cost("pack", folder, "-o", folder / "out"),
            )
        print(
            f"{size:.2f} GB: pack took {seconds:.1f} s and {memory:.0f} MB, "
            f"and import alone {before[0]:.1f} s and {before[1]:.0f} MB"
        )


if __name__ == "__main__":
    main(sys.argv[1])
