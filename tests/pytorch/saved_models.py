"""Small models that compressed-tensors saves, and transformers loads."""

from tests.cpp import need_extra

torch = need_extra("torch")
transformers = need_extra("transformers")
need_extra("compressed_tensors")
checkpoints = need_extra("benchmarks.checkpoints")

# Two kinds of matrix. The library cannot decompress partial blocks.
LLAMA = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1, "vocab_size": 64}
LLAMA |= {"num_attention_heads": 2, "num_key_value_heads": 1}


def save_llama(scheme, folder, seed=0, **changes):
    torch.manual_seed(seed)
    config = transformers.LlamaConfig(**LLAMA | {"dtype": "bfloat16"} | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=config.dtype)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # they start at zero, which would hide a lost one
            torch.nn.init.normal_(parameter, std=0.2)
    checkpoints.save_quantised(model, scheme, folder)
    return folder


def load(folder, device):
    """Weights that are mapped from a file are not aligned, so even on the CPU they are copied."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    return model._apply(lambda tensor: tensor.to(device, copy=True))


def twin_of(folder, device):
    """Dequantised by the library, and with x as it is."""
    twin = load(folder, device)
    twin(torch.zeros(1, 1, dtype=torch.long, device=device))
    for layer in twin.modules():
        layer.quantization_enabled = False
    return twin


def error(got, right):
    return ((got.float() - right.float()).norm() / right.float().norm()).item()


def saved_again(model, folder, device):
    model.save_pretrained(folder / "again")
    return load(folder / "again", device)
