# The layers of Llama-3-8B, Llama-3.2-1B, and Llama-3-70B on one of eight GPUs, batch-invariant.
batch_invariant: true
dtype: bf16
tokens: 1..2048
layers:
  - {name: llama8b_qkv, in_features: 4096, out_features: 6144}
  - {name: llama8b_attn_out, in_features: 4096, out_features: 4096}
  - {name: llama8b_mlp_up, in_features: 4096, out_features: 28672}
  - {name: llama8b_mlp_down, in_features: 14336, out_features: 4096}
  - {name: llama1b_qkv, in_features: 2048, out_features: 3072}
  - {name: llama1b_attn_out, in_features: 2048, out_features: 2048}
  - {name: llama1b_mlp_up, in_features: 2048, out_features: 16384}
  - {name: llama1b_mlp_down, in_features: 8192, out_features: 2048}
  - {name: llama70b_tp8_qkv, in_features: 8192, out_features: 1280}
  - {name: llama70b_tp8_attn_out, in_features: 1024, out_features: 8192}
  - {name: llama70b_tp8_mlp_up, in_features: 8192, out_features: 7168}
  - {name: llama70b_tp8_mlp_down, in_features: 3584, out_features: 8192}
  # vLLM's step needs this too.
  - {name: head, in_features: 4096, out_features: 128256, tokens: 1..64}
