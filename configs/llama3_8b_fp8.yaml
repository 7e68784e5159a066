# Llama-3-8B while it decodes, with FP8 weights and activations, per-tensor scales and bf16 outputs.
dtype: fp8_e4m3
tokens: 1..256
count: 32
layers:
  - {name: qkv, in_features: 4096, out_features: 6144}
  - {name: attn_out, in_features: 4096, out_features: 4096, residual: true}
  - {name: mlp_up, in_features: 4096, out_features: 28672}
  - {name: mlp_down, in_features: 14336, out_features: 4096, residual: true}
