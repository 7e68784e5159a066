# Llama-3-8B, with q, k and v fused, and gate and up fused, as serving engines run it.
dtype: bf16
tokens: 1..2048
count: 32
layers:
  - {name: qkv, in_features: 4096, out_features: 6144}
  - {name: attn_out, in_features: 4096, out_features: 4096, residual: true}
  - {name: mlp_up, in_features: 4096, out_features: 28672}
  - {name: mlp_down, in_features: 14336, out_features: 4096, residual: true}
  # The head sees one token of each sequence.
  - {name: head, in_features: 4096, out_features: 128256, tokens: 1..32, count: 1}
