# Llama-3-8B in W4A16 or GPTQ, at the counts that vLLM gives each layer in `vllm_step`.
tokens: 1..2048
dtype: bf16
quantization: int4
count: 32
layers:
  - {name: qkv, in_features: 4096, out_features: 6144}
  - {name: attn_out, in_features: 4096, out_features: 4096}
  - {name: gate_up, in_features: 4096, out_features: 28672}
  - {name: down, in_features: 14336, out_features: 4096}
  - {name: head, in_features: 4096, out_features: 128256, tokens: 1..64, quantization: none, count: 1}
