# One 4-bit layer: Llama-3-8B's fused q, k and v, as AWQ quantises it.
dtype: bf16
layers:
  - {name: qkv, in_features: 4096, out_features: 6144, tokens: 16, quantization: int4, zero_points: true}
