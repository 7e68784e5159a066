"""Builds mixtures of experts with random weights, on the current device."""

import torch
import transformers
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

LAYERS = 2


def qwen3_30b_a3b(**changes):
    """Its vocabulary is cut as its 48 layers are, so that the head keeps its share of a step."""
    sizes = {"hidden_size": 2048, "moe_intermediate_size": 768, "vocab_size": 6336}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128}
    sizes |= {"num_experts": 128, "num_experts_per_tok": 8, "norm_topk_prob": True}
    return _config("Qwen3Moe", sizes | changes)


def gpt_oss_20b(**changes):
    """The same, from 24 layers."""
    sizes = {"hidden_size": 2880, "intermediate_size": 2880, "vocab_size": 16768}
    sizes |= {"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64}
    sizes |= {"num_local_experts": 32, "num_experts_per_tok": 4, "sliding_window": 128}
    sizes["quantization_config"] = {"quant_method": "mxfp4"}
    return _config("GptOss", sizes | changes)


def _config(family, sizes):
    settings = {"num_hidden_layers": LAYERS, "dtype": "bfloat16"} | sizes
    return getattr(transformers, f"{family}Config")(
        architectures=[f"{family}ForCausalLM"], **settings
    )


@torch.no_grad()
def build(config, seed=0):
    """MXFP4 is widened, by the function that loads it where there are no kernels from the Hub."""
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=config.dtype).eval()
    in_mxfp4 = "mxfp4" in str(getattr(config, "quantization_config", ""))
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # they start at zero, which would hide a lost one
            parameter.normal_(std=0.02)
        elif parameter.ndim == 3 and in_mxfp4:
            experts, in_, out = parameter.shape
            blocks = torch.randint(256, (experts, out, in_ // 32, 16), dtype=torch.uint8)
            scales = torch.randint(118, 121, blocks.shape[:-1], dtype=torch.uint8)
            parameter.copy_(convert_moe_packed_tensors(blocks, scales))
    return model
