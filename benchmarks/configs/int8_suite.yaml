# Six layers of Llama-3-8B, Llama-3.2-1B and DeepSeek-V3 in int8, with x free to be rounded.
dtype: bf16
quantization: int8_channel
tokens: [1, 16, 64, 256, 2048]
layers:
  - {name: qkv, in_features: 4096, out_features: 6144}
  - {name: attn_out, in_features: 4096, out_features: 4096}
  - {name: mlp_up, in_features: 4096, out_features: 28672}
  - {name: mlp_down, in_features: 14336, out_features: 4096}
  - {name: small, in_features: 2048, out_features: 2048}
  - {name: latent, in_features: 7168, out_features: 2112}
