# Layers of the quantised suites and of the experts', at only the counts that a user might list.
dtype: bf16
tokens: [1, 16, 128, 1024]
x-qwen: &qwen {experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768}
x-mixtral: &mixtral {experts: 8, top_k: 2, hidden_size: 4096, intermediate_size: 7168}
layers:
  - {name: fp8_qkv, in_features: 4096, out_features: 6144, quantization: fp8_block}
  - {name: fp8_mlp_down, in_features: 14336, out_features: 4096, quantization: fp8_channel}
  - {name: fp8_latent, in_features: 7168, out_features: 2112, quantization: fp8_block}
  - {name: int4_attn_out, in_features: 4096, out_features: 4096, quantization: int4}
  - {name: int4_mlp_up, in_features: 4096, out_features: 28672, quantization: int4}
  - {name: int4_small, in_features: 2048, out_features: 2048, quantization: int4}
  - {<<: *qwen, name: experts_qwen_fp8, quantization: fp8_block}
  - {<<: *mixtral, name: experts_mixtral_int4, quantization: int4}
