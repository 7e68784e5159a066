# A layer of Llama-3-8B as AWQ stores it, and one expert of gpt-oss, from decode to prefill.
dtype: bf16
tokens: 1..2048
layers:
  - {name: qkv, in_features: 4096, out_features: 6144, quantization: int4, zero_points: true}
  - {name: gate_up, in_features: 2880, out_features: 5760, quantization: mxfp4, epilogue: bias_clamped_swiglu}
