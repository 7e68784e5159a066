# Six layers of Llama-3-8B, Llama-3.2-1B and DeepSeek-V3 in int4, without and with zero points.
dtype: bf16
quantization: int4
tokens: [1, 16, 64, 256, 2048]
layers:
  - {name: qkv, in_features: 4096, out_features: 6144, tokens: [1, 16, 64, 150, 256, 700, 2048]}
  - {name: attn_out, in_features: 4096, out_features: 4096, tokens: [1, 16, 64, 150, 256, 700, 2048]}
  - {name: mlp_up, in_features: 4096, out_features: 28672, tokens: [1, 16, 64, 150, 256, 700, 2048]}
  - {name: mlp_down, in_features: 14336, out_features: 4096, tokens: [1, 16, 64, 150, 256, 700, 2048]}
  - {name: small, in_features: 2048, out_features: 2048, tokens: [1, 16, 64, 150, 256, 700, 2048]}
  - {name: latent, in_features: 7168, out_features: 2112, tokens: [1, 16, 64, 150, 256, 700, 2048]}
  - {name: zp_qkv, in_features: 4096, out_features: 6144, zero_points: true}
  - {name: zp_attn_out, in_features: 4096, out_features: 4096, zero_points: true}
  - {name: zp_mlp_up, in_features: 4096, out_features: 28672, zero_points: true}
  - {name: zp_mlp_down, in_features: 14336, out_features: 4096, zero_points: true}
  - {name: zp_small, in_features: 2048, out_features: 2048, zero_points: true}
  - {name: zp_latent, in_features: 7168, out_features: 2112, zero_points: true}
