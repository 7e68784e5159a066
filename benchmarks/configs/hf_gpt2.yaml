# GPT2LMHeadModel, from openai-community/gpt2. `count` is how many such matrices it has.
# The model states no type, so this takes fp16; --dtype sets another.
tokens: [1, 16, 128, 1024]  # rows of x in a call: counts, or ranges such as 1..256
dtype: fp16
weight_layout: in_out
epilogue: bias
count: 12
layers:
  - {name: attn_c_attn, in_features: 768, out_features: 2304}
  - {name: attn_c_proj, in_features: 768, out_features: 768}
  - {name: mlp_c_fc, in_features: 768, out_features: 3072}
  - {name: mlp_c_proj, in_features: 3072, out_features: 768}
  # Shares the embedding's weights.
  - {name: lm_head, in_features: 768, out_features: 50257, weight_layout: out_in, epilogue: none, count: 1}
