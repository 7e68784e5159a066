# Six layers of Llama-3-8B, Llama-3.2-1B and DeepSeek-V3, in each FP8 format.
dtype: bf16
tokens: [1, 16, 64, 256, 2048]
layers:
  - {name: block_qkv, in_features: 4096, out_features: 6144, quantization: fp8_block}
  - {name: block_attn_out, in_features: 4096, out_features: 4096, quantization: fp8_block}
  - {name: block_mlp_up, in_features: 4096, out_features: 28672, quantization: fp8_block}
  - {name: block_mlp_down, in_features: 14336, out_features: 4096, quantization: fp8_block}
  - {name: block_small, in_features: 2048, out_features: 2048, quantization: fp8_block}
  - {name: block_latent, in_features: 7168, out_features: 2112, quantization: fp8_block}
  - {name: channel_qkv, in_features: 4096, out_features: 6144, quantization: fp8_channel}
  - {name: channel_attn_out, in_features: 4096, out_features: 4096, quantization: fp8_channel}
  - {name: channel_mlp_up, in_features: 4096, out_features: 28672, quantization: fp8_channel}
  - {name: channel_mlp_down, in_features: 14336, out_features: 4096, quantization: fp8_channel}
  - {name: channel_small, in_features: 2048, out_features: 2048, quantization: fp8_channel}
  - {name: channel_latent, in_features: 7168, out_features: 2112, quantization: fp8_channel}
