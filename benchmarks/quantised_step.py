"""Times a decoding step of Llama-3.2-1B in a graph: in bf16, and as compressed-tensors saves it in
FP8 and in W4A16. All are switched. The weights are random. From the top folder, in PyTorch's
environment:

    python -m benchmarks.quantised_step
"""

import copy
import tempfile

import torch
from transformers import AutoModelForCausalLM

from benchmarks import tables
from benchmarks.checkpoints import save_quantised
from benchmarks.pytorch_step import build, capture, decoding_step, graph_us, table_of
from tuner import switch_linears

# The library's preset, and its table.
FORMATS = {
    "FP8": ("FP8_DYNAMIC", "hf_llama32_1b_fp8"),
    "W4A16": ("W4A16", "hf_llama32_1b_int4"),
}


def quantised(dense, scheme):
    """As transformers loads it, and its twin, which the library has dequantised."""
    with tempfile.TemporaryDirectory() as folder:
        save_quantised(copy.deepcopy(dense), scheme, folder)
        model, twin = (AutoModelForCausalLM.from_pretrained(folder).cuda() for _ in range(2))
    twin(torch.zeros(1, 1, dtype=torch.long, device=twin.device))  # its first call dequantises it
    for layer in twin.modules():
        layer.quantization_enabled = False  # or the library would round x
    return model, twin


def mebibytes(model):
    """Of every tensor that a module keeps, as a parameter or not."""
    owns = ({**vars(x), **x._parameters, **x._buffers} for x in model.modules())
    storages = [x.untyped_storage() for own in owns for x in own.values() if torch.is_tensor(x)]
    return sum({x.data_ptr(): x.nbytes() for x in storages}.values()) / 2**20


@torch.no_grad()
def main():
    dense = build("llama")
    models, wanted = {"bf16": dense}, [decoding_step(dense)()]
    for name, (scheme, own_table) in FORMATS.items():
        models[name], twin = quantised(dense, scheme)
        wanted.append(decoding_step(twin)())
        print(f"{name}: {switch_linears(models[name], tables.table(own_table))}")
    switch_linears(dense, table_of("llama"))

    steps = [decoding_step(model) for model in models.values()]
    graphs, logits = zip(*map(capture, steps), strict=True)
    times = graph_us(graphs)
    print(f"{'':6} {'a step':>19} {'weights':>10}  logits' distance from its twin's")
    for (name, model), us, got, right in zip(models.items(), times, logits, wanted, strict=True):
        distance = (got.float() - right).norm() / right.float().norm()
        speed = f"{us:8.1f} us {times[0] / us:6.3f}x"
        print(f"{name:6} {speed} {mebibytes(model):6.0f} MiB  {distance:.1e} of their norm")


if __name__ == "__main__":
    main()
