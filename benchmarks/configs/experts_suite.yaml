# The experts of Qwen3-30B-A3B, and of Mixtral-8x7B on one of two GPUs, in three formats.
dtype: bf16
tokens: [1, 16, 64, 256]
workspace: 256MiB
x-qwen: &qwen {experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768}
x-mixtral: &mixtral {experts: 8, top_k: 2, hidden_size: 4096, intermediate_size: 7168}
layers:
  - {<<: *qwen, name: qwen, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *qwen, name: qwen_fp8, quantization: fp8_block}
  - {<<: *qwen, name: qwen_int4, quantization: int4}
  - {<<: *mixtral, name: mixtral, tokens: [1, 16, 64, 256, 1024, 4096]}
  - {<<: *mixtral, name: mixtral_fp8, quantization: fp8_block}
  - {<<: *mixtral, name: mixtral_int4, quantization: int4}
