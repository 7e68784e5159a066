"""Writes the `config.json` of published models in each format, for a run on random weights.

python -m benchmarks.vllm_models build/models
"""

import argparse
from pathlib import Path

import transformers

from benchmarks.mixtures import gpt_oss_20b, qwen3_30b_a3b

MOST_LAYERS = 48


def compressed(layout, weights, x=None):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": x}
    keys = {"format": layout, "config_groups": {"all": group}}
    return {"quant_method": "compressed-tensors", "ignore": ["lm_head", r"re:.*gate$"]} | keys


FP8 = {"type": "float", "num_bits": 8}
INT4 = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": 128}
INT8 = {"type": "int", "num_bits": 8, "strategy": "channel"}
NVFP4 = {"type": "float", "num_bits": 4, "strategy": "tensor_group", "group_size": 16}
FP8_TENSOR = {"quant_method": "fp8", "activation_scheme": "dynamic"}
FP8_TENSOR["modules_to_not_convert"] = [f"model.layers.{x}.mlp.gate" for x in range(MOST_LAYERS)]
# Each is a checkpoint's `quantization_config`.
FORMATS = {
    "bf16": None,
    "fp8_tensor": FP8_TENSOR,
    "fp8_channel": compressed(
        "float-quantized",
        FP8 | {"strategy": "channel"},
        FP8 | {"strategy": "token", "dynamic": True},
    ),
    "fp8_block": FP8_TENSOR | {"weight_block_size": [128, 128]},
    "w4a16": compressed("pack-quantized", INT4),
    "w8a8": compressed("int-quantized", INT8, INT8 | {"strategy": "token", "dynamic": True}),
    "nvfp4": compressed("nvfp4-pack-quantized", NVFP4),
    "awq": {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True},
    "gptq": {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True, "desc_act": False},
}


def llama3_8b(**changes):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 8, "num_hidden_layers": 32}
    sizes |= {"architectures": ["LlamaForCausalLM"], "dtype": "bfloat16"}
    return transformers.LlamaConfig(max_position_embeddings=8192, **sizes | changes)


def models():
    def stored_as(form):
        return {"quantization_config": FORMATS[form]} if FORMATS[form] else {}

    for form in ("bf16", "fp8_channel", "fp8_block", "w4a16", "awq", "gptq"):
        yield f"llama3_8b_{form}", llama3_8b(**stored_as(form))
    for form in ("fp8_block", "w4a16"):
        whole = {"num_hidden_layers": MOST_LAYERS, "vocab_size": 151936}
        yield f"qwen3_30b_{form}", qwen3_30b_a3b(**whole, **stored_as(form))
    kept = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "lm_head"]
    mxfp4 = {"quant_method": "mxfp4", "modules_to_not_convert": kept}
    whole = {"num_hidden_layers": 24, "vocab_size": 201088}
    yield "gpt_oss_20b", gpt_oss_20b(**whole, quantization_config=mxfp4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path, help="gets a folder for each model")
    out = parser.parse_args().out
    for name, config in models():
        config.save_pretrained(out / name)
        print(out / name)
