# GPT-2 (124M). Its blocks store weights as [in, out]; the head shares the embedding's [out, in].
dtype: fp16
tokens: 1..1024
weight_layout: in_out
epilogue: bias
count: 12
layers:
  - {name: qkv, in_features: 768, out_features: 2304}
  - {name: attn_out, in_features: 768, out_features: 768, residual: true}
  - {name: mlp_up, in_features: 768, out_features: 3072, epilogue: bias_gelu}
  - {name: mlp_down, in_features: 3072, out_features: 768, residual: true}
  - {name: head, in_features: 768, out_features: 50257, weight_layout: out_in, epilogue: none, count: 1}
