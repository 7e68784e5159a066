# Qwen2.5-7B while it decodes. No shape of it is in the reference suite.
dtype: bf16
tokens: [1, 8]
count: 28
layers:
  - {name: qkv, in_features: 3584, out_features: 4608}
  - {name: attn_out, in_features: 3584, out_features: 3584}
  - {name: mlp_up, in_features: 3584, out_features: 37888}
  - {name: mlp_down, in_features: 18944, out_features: 3584}
