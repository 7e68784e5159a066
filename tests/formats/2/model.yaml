dtype: bf16
layers:
  - {name: head, in_features: 768, out_features: 50257, tokens: 16}
  - {name: ranged, in_features: 4096, out_features: 128256, tokens: 1..32}
  - {name: rounded, in_features: 4096, out_features: 28672, tokens: 64, quantization: fp8_block}
