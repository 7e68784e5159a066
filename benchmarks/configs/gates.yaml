# The up projections of the reference suite's three Llama models, with their gates fused.
dtype: bf16
tokens: [1, 16]
epilogue: swiglu
layers:
  - {name: llama8b, in_features: 4096, out_features: 28672}
  - {name: llama1b, in_features: 2048, out_features: 16384}
  - {name: llama70b_tp8, in_features: 8192, out_features: 7168}
