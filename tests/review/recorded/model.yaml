# GPT-2's head, with results from an H100, on which the default is wrong for some counts.
dtype: fp16
tokens: 1..1024
layers:
  - {name: head, in_features: 768, out_features: 50257}
