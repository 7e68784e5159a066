"""Small checkpoints in each format, and the numbers that their matrices stand for."""

import json

import numpy as np
import torch
import transformers
from safetensors.torch import save_file

from benchmarks.vllm_models import FORMATS, INT4, INT8, compressed
from tests.packing import sources

HIDDEN, INNER, EXPERTS, TOP_K, VOCABULARY = 256, 128, 4, 2, 200
GROUPS = {"group_size": 64}  # so that each matrix has several
MXFP4 = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
CONFIGS = FORMATS | {
    "w4a16": compressed("pack-quantized", INT4 | GROUPS),
    "w4a16_zp": compressed("pack-quantized", INT4 | GROUPS | {"symmetric": False}),
    "awq": FORMATS["awq"] | GROUPS,
    "gptq": FORMATS["gptq"] | GROUPS,
    "mxfp4": compressed("mxfp4-pack-quantized", MXFP4),
    "w8a16": compressed("pack-quantized", INT8),
    "modelopt": {
        "quant_method": "modelopt",
        "quant_algo": "NVFP4",
        "group_size": 16,
        "ignore": ["lm_head", "*.mlp.gate"],
    },
}


def plain(rng, *shape):
    return torch.from_numpy(rng.uniform(-0.1, 0.1, shape)).bfloat16()


def _int8(form, rng, out, in_):
    numbers, scales = rng.integers(-128, 128, (out, in_)), rng.integers(8, 16, (out, 1)) / 2**14
    tensors = {"weight_scale": torch.tensor(scales).bfloat16()}
    if form == "w8a8":
        tensors["weight"] = torch.tensor(numbers).to(torch.int8)
    else:
        tensors["weight_packed"] = torch.tensor(sources.words(numbers + 128, bits=8))
        tensors["weight_shape"] = torch.tensor([out, in_])
    return tensors, torch.tensor(numbers * scales).float()


def _nvfp4(form, rng, out, in_):
    """ModelOpt's matrices each have a global scale of their own, which vLLM alone would lose."""
    nibbles = rng.integers(0, 16, (out, in_))
    pairs = torch.tensor(nibbles[:, ::2] | nibbles[:, 1::2] << 4).byte()
    scales = torch.from_numpy(rng.uniform(100, 448, (out, in_ // 16))).to(torch.float8_e4m3fn)
    overall = 7e-5 * (rng.uniform(0.5, 1.5) if form == "modelopt" else 1)
    if form == "modelopt":
        tensors = {"weight": pairs, "weight_scale_2": torch.tensor(overall).float()}
        tensors["input_scale"] = torch.tensor(0.01)
    else:
        tensors = {"weight_packed": pairs, "weight_global_scale": torch.tensor([1 / overall])}
    values = torch.tensor(sources.E2M1[nibbles]) * scales.float().repeat_interleave(16, 1) * overall
    return tensors | {"weight_scale": scales}, values.float()


def matrix(form, rng, out, in_):
    """Returns its tensors by their suffixes, and its values."""
    if form == "bf16":
        return {"weight": (weight := plain(rng, out, in_))}, weight.float()
    if form.startswith("w8"):
        return _int8(form, rng, out, in_)
    if form in ("nvfp4", "modelopt"):
        return _nvfp4(form, rng, out, in_)
    if form.startswith("fp8"):
        weight = torch.from_numpy(rng.uniform(-8, 8, (out, in_))).to(torch.float8_e4m3fn)
        grid = {"block": (out // 128, in_ // 128), "channel": (out, 1), "tensor": (1, 1)}[form[4:]]
        scales = torch.from_numpy(rng.uniform(0.005, 0.015, grid)).float()
        each = scales.repeat_interleave(out // grid[0], 0).repeat_interleave(in_ // grid[1], 1)
        name = "weight_scale_inv" if form == "fp8_block" else "weight_scale"
        scales = scales.reshape(()) if form == "fp8_tensor" else scales
        return {"weight": weight, name: scales}, weight.float() * each
    nibbles = rng.integers(0, 16, (out, in_))
    if form == "mxfp4":
        exponents = rng.integers(120, 123, (out, in_ // 32))
        values = sources.E2M1[nibbles] * 2.0 ** (exponents.repeat(32, 1) - 127)
        tensors = {"weight_packed": nibbles[:, ::2] | nibbles[:, 1::2] << 4}
        tensors["weight_scale"] = exponents
        return {k: torch.tensor(x).byte() for k, x in tensors.items()}, torch.tensor(values).float()
    scales, zeros = rng.integers(8, 16, (out, in_ // 64)) / 1024, np.full((out, in_ // 64), 8)
    if form in ("awq", "w4a16_zp"):
        zeros = rng.integers(5, 11, zeros.shape)
    source = form if form in ("awq", "gptq") else "compressed-tensors"
    tensors = sources.tensors_of(source, nibbles, scales, zeros)
    tensors = {k: torch.tensor(x).contiguous() for k, x in tensors.items()}
    if form == "w4a16":
        del tensors["weight_zero_point"]
    values = (nibbles - zeros.repeat(64, 1)) * scales.repeat(64, 1)
    tensors = {k: x.bfloat16() if x.is_floating_point() else x for k, x in tensors.items()}
    return tensors, torch.tensor(values).float()


class Checkpoint:
    """One block of a Llama with biases, of a Qwen mixture, or of gpt-oss. Qwen3.5 has two."""

    def __init__(self, folder, family, form, seed=0):
        self.folder, self.tensors, self.values = folder, {}, {}
        self.rng, self.form = np.random.default_rng(seed), form
        sizes = {"hidden_size": HIDDEN, "intermediate_size": INNER, "vocab_size": VOCABULARY}
        sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 64}
        config, quantisation = getattr(self, family)(sizes | {"num_hidden_layers": 1})
        for name in ("model.embed_tokens", "lm_head"):
            self.add(name, VOCABULARY, HIDDEN, "bf16")
        self.norms("model", norm=HIDDEN)
        for block in (f"model.layers.{x}" for x in range(config.num_hidden_layers)):
            self.norms(block, input_layernorm=HIDDEN, post_attention_layernorm=HIDDEN)
        self.config = config.to_dict() | {"dtype": "bfloat16", "tie_word_embeddings": False}
        config = self.config | ({"quantization_config": quantisation} if quantisation else {})
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        save_file(self.tensors, folder / "model.safetensors")
        self.size = sum(x.nbytes for x in self.tensors.values())

    def add(self, name, out, in_, form, bias=False):
        tensors, self.values[name] = matrix(form, self.rng, out, in_)
        if bias:
            tensors["bias"] = self.values[f"{name}.bias"] = 2 * plain(self.rng, out)
        self.tensors |= {f"{name}.{suffix}": x for suffix, x in tensors.items()}

    def attention(self, form, bias, queries=256):
        for name, out in {"q": queries, "k": 128, "v": 128, "o": HIDDEN}.items():
            self.add(f"model.layers.0.self_attn.{name}_proj", out, HIDDEN, form, bias)

    def mlp(self, prefix):
        self.add(f"{prefix}.gate_proj", INNER, HIDDEN, self.form)
        self.add(f"{prefix}.up_proj", INNER, HIDDEN, self.form)
        self.add(f"{prefix}.down_proj", HIDDEN, INNER, self.form)

    def llama(self, sizes):
        self.attention(self.form, bias=True)
        self.mlp("model.layers.0.mlp")
        sizes |= {"architectures": ["LlamaForCausalLM"], "attention_bias": True}
        return transformers.LlamaConfig(**sizes), CONFIGS[self.form]

    def norms(self, prefix, **sizes):
        for name, size in sizes.items():
            self.tensors[f"{prefix}.{name}.weight"] = torch.ones(size).bfloat16()

    def mixture(self, prefix="model.layers.0.mlp", is_shared=False):
        """vLLM runs a shared expert on a stream of its own."""
        self.add(f"{prefix}.gate", EXPERTS, HIDDEN, "bf16")
        for expert in range(EXPERTS):
            self.mlp(f"{prefix}.experts.{expert}")
        if is_shared:
            self.mlp(f"{prefix}.shared_expert")
            self.add(f"{prefix}.shared_expert_gate", 1, HIDDEN, "bf16")

    def qwen(self, sizes):
        self.attention(self.form, bias=False)
        self.mixture()
        self.norms("model.layers.0.self_attn", q_norm=64, k_norm=64)
        sizes |= {"num_experts": EXPERTS, "num_experts_per_tok": TOP_K}
        sizes |= {"moe_intermediate_size": INNER, "architectures": ["Qwen3MoeForCausalLM"]}
        return transformers.Qwen3MoeConfig(**sizes), CONFIGS[self.form]

    def qwen2(self, sizes):
        self.attention(self.form, bias=False)
        self.mixture(is_shared=True)
        sizes |= {"num_experts": EXPERTS, "num_experts_per_tok": TOP_K, "qkv_bias": False}
        sizes |= {"moe_intermediate_size": INNER, "shared_expert_intermediate_size": INNER}
        sizes["architectures"] = ["Qwen2MoeForCausalLM"]
        return transformers.Qwen2MoeConfig(**sizes), CONFIGS[self.form]

    def qwen3_5(self, sizes):
        """Its second block has linear attention, and vLLM runs it without its compiler."""
        self.attention(self.form, bias=False, queries=2 * 256)  # half of them gate the output
        self.norms("model.layers.0.self_attn", q_norm=64, k_norm=64)
        for index in (0, 1):
            self.mixture(f"model.layers.{index}.mlp", is_shared=True)
        prefix, heads, head = "model.layers.1.linear_attn", 2, 128
        self.add(f"{prefix}.in_proj_qkv", 3 * heads * head, HIDDEN, self.form)
        self.add(f"{prefix}.in_proj_z", heads * head, HIDDEN, self.form)
        self.add(f"{prefix}.out_proj", HIDDEN, heads * head, self.form)
        kept = [f"{prefix}.in_proj_{x}" for x in "ab"]
        for name in kept:
            self.add(name, heads, HIDDEN, "bf16")
        self.norms(prefix, norm=head)
        self.tensors |= {f"{prefix}.{x}": plain(self.rng, heads) for x in ("A_log", "dt_bias")}
        self.tensors[f"{prefix}.conv1d.weight"] = 5 * plain(self.rng, 3 * heads * head, 1, 4)
        sizes |= {"num_hidden_layers": 2, "layer_types": ["full_attention", "linear_attention"]}
        sizes |= {"linear_num_key_heads": heads, "linear_num_value_heads": heads}
        sizes |= {"num_experts": EXPERTS, "num_experts_per_tok": TOP_K}
        sizes |= {"moe_intermediate_size": INNER, "shared_expert_intermediate_size": INNER}
        sizes["architectures"] = ["Qwen3_5MoeForCausalLM"]
        quantisation = CONFIGS[self.form]
        key = "ignore" if "ignore" in quantisation else "modules_to_not_convert"
        kept += [f"model.layers.{index}.mlp.shared_expert_gate" for index in (0, 1)]
        quantisation = quantisation | {key: quantisation.get(key, []) + kept}
        return transformers.Qwen3_5MoeTextConfig(**sizes), quantisation

    def gpt_oss(self, sizes):
        """Its intermediate size is one that vLLM pads."""
        self.attention("bf16", bias=True)
        self.add("model.layers.0.mlp.router", EXPERTS, HIDDEN, "bf16", bias=True)
        self.tensors["model.layers.0.self_attn.sinks"] = plain(self.rng, 4)
        for name, shape in {"gate_up_proj": (2 * 96, HIDDEN), "down_proj": (HIDDEN, 96)}.items():
            name = f"model.layers.0.mlp.experts.{name}"
            each, values = zip(
                *(matrix("mxfp4", self.rng, *shape) for _ in range(EXPERTS)), strict=True
            )
            packed, scales = (torch.stack([x[key] for x in each]) for key in each[0])
            self.tensors[f"{name}_blocks"] = packed.unflatten(2, (-1, 16))
            self.tensors[f"{name}_scales"], self.values[name] = scales, torch.stack(values)
            bias = 2 * plain(self.rng, EXPERTS, shape[0])
            self.tensors[f"{name}_bias"] = self.values[f"{name}_bias"] = bias
        sizes |= {"num_local_experts": EXPERTS, "num_experts_per_tok": TOP_K}
        sizes |= {"intermediate_size": 96, "architectures": ["GptOssForCausalLM"]}
        skipped = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "lm_head"]
        quantisation = {"quant_method": "mxfp4", "modules_to_not_convert": skipped}
        return transformers.GptOssConfig(**sizes), quantisation

    def twin(self):
        """Returns transformers' model on the same values, in fp32 and with nothing rounded."""
        tensors = {k: x for k, x in self.tensors.items() if not k.startswith((*self.values,))}
        for name, values in self.values.items():
            if values.ndim == 3:
                tensors[name] = values.mT
            else:
                tensors[name if name.endswith("bias") else f"{name}.weight"] = values
        (folder := self.folder.with_suffix(".twin")).mkdir()
        (folder / "config.json").write_text(json.dumps(self.config))
        tensors = {name: x.float().contiguous() for name, x in tensors.items()}
        save_file(tensors, folder / "model.safetensors")
        load = transformers.AutoModelForCausalLM.from_pretrained
        model, found = load(folder, dtype=torch.float32, output_loading_info=True)
        assert not found["missing_keys"] and not found["unexpected_keys"]
        return model

    def linear(self, x, *names):
        """Returns the outputs of those matrices side by side."""
        parts = (
            x.float() @ self.values[name].T + self.values.get(f"{name}.bias", 0) for name in names
        )
        return torch.cat([*parts], -1)

    def gated(self, x, prefix):
        gate, up = (self.linear(x, f"{prefix}.{name}_proj") for name in ("gate", "up"))
        return self.linear(torch.nn.functional.silu(gate) * up, f"{prefix}.down_proj")

    def expert(self, x, index, prefix="model.layers.0.mlp.experts"):
        if f"{prefix}.down_proj" not in self.values:
            return self.gated(x, f"{prefix}.{index}")

        def product(x, name):
            weight, bias = (self.values[f"{prefix}.{name}{end}"][index] for end in ("", "_bias"))
            return x.float() @ weight.T + bias

        both = product(x, "gate_up_proj")
        gate, up = both[::2].clamp(max=7), both[1::2].clamp(-7, 7)
        return product(gate * torch.sigmoid(1.702 * gate) * (up + 1), "down_proj")
