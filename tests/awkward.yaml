# Every type, layout and kind of stride, on shapes that are not square.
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
