# The bf16 experts of Qwen3-30B-A3B, and of Mixtral-8x7B on one of two GPUs, from decode to prefill.
dtype: bf16
tokens: 1..4096
layers:
  - {name: qwen, experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768}
  - {name: mixtral, experts: 8, top_k: 2, hidden_size: 4096, intermediate_size: 7168}
