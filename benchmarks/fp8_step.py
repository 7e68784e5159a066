"""Times a decoding step of Llama-3.2-1B in a graph: in bf16, and as compressed-tensors saves it in
FP8. Both are switched. The weights are random. From the top folder, in PyTorch's environment:

    python -m benchmarks.fp8_step
"""

import copy
import tempfile
from importlib import import_module

import torch
from transformers import AutoModelForCausalLM

from benchmarks.checkpoints import save_quantised
from benchmarks.pytorch_step import build, capture, decoding_step, graph_us
from tuner import switch_linears


def main():
    dense, table = build("llama")
    with tempfile.TemporaryDirectory() as folder:
        save_quantised(copy.deepcopy(dense), "FP8_DYNAMIC", folder)
        fp8, twin = (AutoModelForCausalLM.from_pretrained(folder).cuda() for _ in range(2))
    with torch.no_grad():
        twin(torch.zeros(1, 1, dtype=torch.long, device="cuda"))  # its first call dequantises it
    for layer in twin.modules():
        layer.quantization_enabled = False  # or the library would round x
    print(switch_linears(fp8, import_module("generated.hf_llama32_1b_fp8")))
    switch_linears(dense, table)

    with torch.inference_mode():
        steps = [decoding_step(model) for model in (dense, fp8, twin)]
        graphs, logits = zip(*map(capture, steps), strict=True)
        times = graph_us(graphs)
    for name, us in zip(("bf16, switched", "FP8, switched", "its twin"), times, strict=True):
        print(f"{name:16} {us:8.1f} us {times[0] / us:6.3f}x")
    difference = (logits[1].float() - logits[2]).norm() / logits[2].float().norm()
    print(f"the logits differ from the dequantised twin's by {difference:.1e} of their norm")


if __name__ == "__main__":
    main()
