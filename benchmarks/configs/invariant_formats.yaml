# Llama-3-8B's layers in each format, and the experts of Qwen3-30B-A3B and of half a Mixtral-8x7B.
batch_invariant: true
dtype: bf16
tokens: [1, 16, 64, 256]
x-qkv: &qkv {in_features: 4096, out_features: 6144}
x-attn_out: &attn_out {in_features: 4096, out_features: 4096}
x-mlp_up: &mlp_up {in_features: 4096, out_features: 28672}
x-mlp_down: &mlp_down {in_features: 14336, out_features: 4096}
x-qwen: &qwen {experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768}
x-mixtral: &mixtral {experts: 8, top_k: 2, hidden_size: 4096, intermediate_size: 7168}
layers:
  - {<<: *qkv, name: int4_qkv, quantization: int4}
  - {<<: *attn_out, name: int4_attn_out, quantization: int4}
  - {<<: *mlp_up, name: int4_mlp_up, quantization: int4}
  - {<<: *mlp_down, name: int4_mlp_down, quantization: int4}
  - {<<: *qkv, name: block_qkv, quantization: fp8_block}
  - {<<: *attn_out, name: block_attn_out, quantization: fp8_block}
  - {<<: *mlp_up, name: block_mlp_up, quantization: fp8_block}
  - {<<: *mlp_down, name: block_mlp_down, quantization: fp8_block}
  - {<<: *qkv, name: channel_qkv, quantization: fp8_channel}
  - {<<: *mlp_down, name: channel_mlp_down, quantization: fp8_channel}
  - {<<: *qkv, name: nvfp4_qkv, quantization: nvfp4}
  - {<<: *mlp_down, name: nvfp4_mlp_down, quantization: nvfp4}
  - {<<: *qkv, name: int8_qkv, quantization: int8_channel}
  - {<<: *mlp_down, name: int8_mlp_down, quantization: int8_channel}
  - {<<: *qwen, name: qwen}
  - {<<: *qwen, name: qwen_fp8, quantization: fp8_block}
  - {<<: *qwen, name: qwen_int4, quantization: int4}
  - {<<: *mixtral, name: mixtral_fp8, quantization: fp8_block}
  - {<<: *mixtral, name: mixtral_int4, quantization: int4}
