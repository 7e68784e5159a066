layers:
  - {name: head, in_features: 768, out_features: 50257, tokens: [16, 512], dtype: bf16}
  - {name: eight, in_features: 4096, out_features: 4096, tokens: 1..256, dtype: fp8_e4m3, residual: true}
  - {name: old, m: 8, n: 4, k: 2, passes: all}
