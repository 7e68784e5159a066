"""Small models of our own."""

from tests.cpp import need_extra

torch = need_extra("torch")
transformers = need_extra("transformers")

SIZES = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 8, "vocab_size": 200}
TOKEN_IDS = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
GROUPED = SIZES | {"intermediate_size": 80, "num_key_value_heads": 2, "head_dim": 4}
EXPERTS = GROUPED | {"num_local_experts": 3, "num_experts_per_tok": 3}
MODELS = {
    "LlamaForCausalLM": GROUPED | {"tie_word_embeddings": True, "dtype": "bfloat16"},
    "Qwen2ForCausalLM": GROUPED,
    "Phi3ForCausalLM": GROUPED,
    "GPT2LMHeadModel": SIZES | {"vocab_size": 201},
    "FalconForCausalLM": SIZES,
    "BertForMaskedLM": SIZES | {"intermediate_size": 80},
    "MixtralForCausalLM": EXPERTS,
    "GptOssForCausalLM": EXPERTS,
    "T5ForConditionalGeneration": {
        "d_model": 48,
        "d_kv": 4,
        "d_ff": 80,
        "num_layers": 1,
        "vocab_size": 200,
    },
}


# These are only built, and never run.
OTHERS = {
    "Qwen3MoeForCausalLM": GROUPED | {"num_experts": 16, "moe_intermediate_size": 32},
    "Qwen2MoeForCausalLM": GROUPED | {"num_experts": 16, "moe_intermediate_size": 32},
    "Qwen3_5ForCausalLM": GROUPED | {"layer_types": ["linear_attention", "full_attention"]},
    "Llama4ForCausalLM": EXPERTS,
    "NemotronHForCausalLM": GROUPED | {"n_routed_experts": 4, "moe_intermediate_size": 32},
    "JetMoeForCausalLM": {"hidden_size": 48, "num_hidden_layers": 2, "vocab_size": 200},
    "DbrxForCausalLM": {
        "d_model": 48,
        "n_heads": 4,
        "n_layers": 2,
        "vocab_size": 200,
        "attn_config": {"rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {"ffn_hidden_size": 80, "moe_num_experts": 3},
    },
    "DeepseekV4ForCausalLM": {
        "hidden_size": 256,
        "num_hidden_layers": 1,
        "layer_types": ["compressed_sparse_attention"],
        "vocab_size": 200,
        "num_attention_heads": 8,
        "head_dim": 128,
        "o_groups": 4,
        "o_lora_rank": 128,
        "n_routed_experts": 8,
        "moe_intermediate_size": 128,
    },
    "DeepseekV32ForCausalLM": {"hidden_size": 256, "num_hidden_layers": 1, "vocab_size": 200},
    "LlavaForConditionalGeneration": {
        "text_config": GROUPED | {"model_type": "llama"},
        "vision_config": SIZES | {"model_type": "clip_vision_model"},
    },
}


def config_of(architecture):
    kind = getattr(transformers, architecture).config_class
    return kind(architectures=[architecture], **TOKEN_IDS | (MODELS | OTHERS)[architecture])
