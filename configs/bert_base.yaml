# What `make tune` tunes by default: one BERT-base block in training, and two plain BLAS calls.
dtype: fp16
passes: all
layers:
  # Six layers: bert_qkv, bert_scores, bert_context, bert_attn_out, bert_mlp_up and bert_mlp_down
  - {name: bert, hidden_size: 768, heads: 12, batch_size: 4, seq_len: 128, count: 12}
  # GemmTest: C[m, n] = op(A) * op(B), column-major
  - {name: proj, m: 768, n: 768, k: 512, transa: N, transb: N}
  # StridedGemmTest
  - {name: scores, batch: 12, m: 512, n: 512, k: 64, transa: T, transb: N}
