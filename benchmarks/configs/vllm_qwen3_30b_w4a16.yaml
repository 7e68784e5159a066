# Qwen3-30B-A3B in W4A16, at the counts that vLLM gives each layer in `vllm_step`.
tokens: 1..2048
dtype: bf16
quantization: int4
count: 48
layers:
  - {name: qkv, in_features: 2048, out_features: 5120}
  - {name: attn_out, in_features: 4096, out_features: 2048}
  - {name: experts, experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768}
  - {name: head, in_features: 2048, out_features: 151936, tokens: 1..64, quantization: none, count: 1}
