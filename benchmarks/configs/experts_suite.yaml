# The experts of Qwen3-30B-A3B, and of Mixtral-8x7B on one of two GPUs, in three formats.
dtype: bf16
tokens: [1, 16, 64, 256]
x-qwen: &qwen {experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768}
x-mixtral: &mixtral {experts: 8, top_k: 2, hidden_size: 4096, intermediate_size: 7168}
layers:
  - {<<: *qwen, name: qwen, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *qwen, name: qwen_fp8, quantization: fp8_block, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *qwen, name: qwen_int4, quantization: int4, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *mixtral, name: mixtral, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *mixtral, name: mixtral_fp8, quantization: fp8_block, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *mixtral, name: mixtral_int4, quantization: int4, tokens: [1, 16, 64, 256, 1024, 4096]}
  # Those of gpt-oss-20b have sizes that no tile divides.
  - {name: gpt_oss, experts: 32, top_k: 4, hidden_size: 2880, intermediate_size: 2880, quantization: mxfp4, epilogue: bias_clamped_swiglu, tokens: [2, 12, 48]}
