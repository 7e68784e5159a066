# GPT-2 (124M). Its blocks store weights as [in, out]; the head shares the embedding's [out, in].
dtype: fp16
tokens: [1, 16, 128, 1024]
weight_layout: in_out
count: 12
layers:
  - {name: qkv, in_features: 768, out_features: 2304}
  - {name: attn_out, in_features: 768, out_features: 768}
  - {name: mlp_up, in_features: 768, out_features: 3072}
  - {name: mlp_down, in_features: 3072, out_features: 768}
  - {name: head, in_features: 768, out_features: 50257, weight_layout: out_in, count: 1}
