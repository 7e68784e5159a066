# gpt-oss-20b, at the counts that vLLM gives each layer in `vllm_step`.
tokens: 1..128
dtype: bf16
count: 24
layers:
  - {name: qkv, in_features: 2880, out_features: 5120, epilogue: bias}
  - {name: attn_out, in_features: 4096, out_features: 2880, epilogue: bias}
  - {name: experts, experts: 32, top_k: 4, hidden_size: 2880, intermediate_size: 2880, tokens: 1..2048, quantization: mxfp4, epilogue: bias_clamped_swiglu}
  - {name: head, in_features: 2880, out_features: 201088, tokens: 1..64, count: 1}
