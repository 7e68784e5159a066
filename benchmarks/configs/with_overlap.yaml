# The reference suite's twelve Llama layers, where kernels may overlap.
dtype: bf16
overlap: true
tokens: [1, 16, 64]
layers:
  # Llama-3-8B
  - {name: llama8b_qkv, in_features: 4096, out_features: 6144}
  - {name: llama8b_attn_out, in_features: 4096, out_features: 4096}
  - {name: llama8b_mlp_up, in_features: 4096, out_features: 28672}
  - {name: llama8b_mlp_down, in_features: 14336, out_features: 4096}
  # Llama-3.2-1B
  - {name: llama1b_qkv, in_features: 2048, out_features: 3072}
  - {name: llama1b_attn_out, in_features: 2048, out_features: 2048}
  - {name: llama1b_mlp_up, in_features: 2048, out_features: 16384}
  - {name: llama1b_mlp_down, in_features: 8192, out_features: 2048}
  # Llama-3-70B at tensor-parallel 8
  - {name: llama70b_tp8_qkv, in_features: 8192, out_features: 1280}
  - {name: llama70b_tp8_attn_out, in_features: 1024, out_features: 8192}
  - {name: llama70b_tp8_mlp_up, in_features: 8192, out_features: 7168}
  - {name: llama70b_tp8_mlp_down, in_features: 3584, out_features: 8192}
