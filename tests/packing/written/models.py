"""The models that are quantised. Two GPUs can share each random one in whole blocks of 128."""

import torch
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY, REAL_VOCABULARY = 200, 256
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


def mixture(dtype=torch.bfloat16, dense=(0,)):
    """The blocks in `dense` have an MLP, and the others have routed experts and a shared one."""
    sizes = {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 256}
    routing = {"num_experts": 4, "num_experts_per_tok": 2, "mlp_only_layers": list(dense)}
    return _random("qwen2_moe", dtype, **sizes, **routing)


def llama(dtype=torch.bfloat16):
    return _random("llama", dtype, attention_bias=True, mlp_bias=True, intermediate_size=512)


def gpt_oss():
    """Its experts are five groups of 32 wide, so two GPUs must pad them."""
    sizes = {"intermediate_size": 160, "head_dim": 64}
    return _random("gpt_oss", torch.bfloat16, **sizes, num_local_experts=4, num_experts_per_tok=2)


@torch.no_grad()
def _random(kind, dtype, **settings):
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind, **_SIZES | settings), dtype=dtype
    )
    torch.manual_seed(0)
    for name, x in model.named_parameters():
        if "norm" in name:
            x.uniform_(0.5, 1.5)
        elif x.ndim == 1 or name.endswith("bias"):
            x.normal_(0, 0.25)
        else:
            x.copy_(torch.randn(x.shape) * _spread(x.shape) / 16)
    return model.eval()


def _spread(shape):
    """Each tile has a size of its own, so that a scale in the wrong place shows."""
    sizes = torch.ones(shape)
    for tile in (32, 128):
        rows, columns = (torch.arange(x) // tile for x in shape[-2:])
        grid = torch.empty(*shape[:-2], rows[-1] + 1, columns[-1] + 1).uniform_(0.5, 1.5)
        sizes *= grid[..., rows[:, None], columns]
    return sizes


def tokens():
    return torch.randint(VOCABULARY, (4, 64), generator=torch.Generator().manual_seed(0))


def saved_with_tokenizer(model, folder):
    """Some libraries start from a folder, and want a tokenizer there though they read no text."""
    words = Tokenizer(WordLevel({f"w{x}": x for x in range(model.config.vocab_size)}, "w0"))
    special = {"pad_token": "w0", "bos_token": "w1", "eos_token": "w2"}
    PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


def with_experts_apart(model):
    """Makes each matrix of each expert a layer, for libraries that quantise only layers.

    They get the names that published checkpoints have. The model can be saved, but no longer run.
    """
    for block in model.model.layers:
        if stacked := getattr(block.mlp, "experts", None):
            matrices = zip(*stacked.gate_up_proj.chunk(2, 1), stacked.down_proj, strict=True)
            block.mlp.experts = nn.ModuleList(
                nn.ModuleDict({"gate_proj": _of(gate), "up_proj": _of(up), "down_proj": _of(down)})
                for gate, up, down in matrices
            )
    return model


def _of(matrix):
    layer = nn.Linear(*reversed(matrix.shape), bias=False, device="meta")
    layer.weight = nn.Parameter(matrix.detach().clone())
    return layer


def smollm2():
    """It has three KV heads, so the last is left out, with the three heads that read it."""
    sizes = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 64}
    return _cut("HuggingFaceTB/SmolLM2-135M-Instruct", num_hidden_layers=1, **sizes)


def distilgpt2():
    return _cut("distilbert/distilgpt2", n_layer=1, n_positions=256, bos_token_id=0, eos_token_id=0)


@torch.no_grad()
def _cut(name, **settings):
    """Builds a smaller model, and fills each tensor from the start of the real one."""
    real = AutoModelForCausalLM.from_pretrained(name).state_dict()
    config = AutoConfig.from_pretrained(name, vocab_size=REAL_VOCABULARY, **settings)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float16)
    for key, x in model.state_dict().items():
        x.copy_(real[key][tuple(map(slice, x.shape))])
    return model.eval()
