# Each type, layout, epilogue and kind of stride, on shapes that are not square.
name: model
tokens: [1, 24]
layers:
  - {name: plain, in_features: 512, out_features: 136, dtype: bf16}
  - {name: in_out, in_features: 96, out_features: 40, weight_layout: in_out, tokens: 24, passes: all}
  - {name: sliced, in_features: 64, out_features: 48, ldx: 192, ldy: 56}
  - {name: adds, in_features: 264, out_features: 72, alpha: 2, beta: 1, tokens: 8, dtype: bf16}
  - {name: odd, m: 37, n: 5, k: 131, transb: T, dtype: bf16, out_dtype: fp32}
  - {name: single, m: 72, n: 16, k: 520, transa: T, transb: T, dtype: fp32, beta: 1}
  - {name: tensor, m: 64, n: 40, k: 256, dtype: tf32, layout: row_major, lda: 260}
  - {name: double, m: 48, n: 24, k: 80, transa: T, dtype: fp64, ldc: 50}
  - {name: heads, batch: 3, m: 16, n: 24, k: 40, lda: 48, stride_a: 16, ldc: 48, stride_c: 16}
  - {name: shared, batch: 4, m: 32, n: 8, k: 64, transa: T, stride_a: 0}
  - {name: tail, in_features: 11528, out_features: 8, tokens: 1, out_dtype: fp32}
  - {name: ranged, in_features: 256, out_features: 72, tokens: 2..40, residual: true, dtype: bf16}
  - {name: trained, in_features: 32, out_features: 24, tokens: 5..12, passes: [backward_weights, backward_activations]}
  - {name: gelu, in_features: 96, out_features: 40, tokens: 3, epilogue: bias_gelu, weight_layout: in_out}
  - {name: relu, batch: 2, m: 24, n: 9, k: 40, epilogue: bias_relu, dtype: fp32, beta: 1}
  - {name: fp8, in_features: 160, out_features: 48, tokens: 5, dtype: e4m3, epilogue: bias, residual: true}
  - {name: fp8_out, m: 48, n: 7, k: 96, transa: T, dtype: e5m2, weight_dtype: e4m3, out_dtype: e4m3}
  - {name: whole, m: 40, n: 12, k: 96, transa: T, dtype: int8, beta: 1}
  - {name: conjugate, m: 20, n: 7, k: 33, transa: C, transb: T, dtype: complex64, beta: 1}
  - {name: wide, m: 9, n: 14, k: 21, transb: C, dtype: complex128, layout: row_major}
