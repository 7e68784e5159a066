# The experts of Qwen3.6-35B-A3B in NVFP4, and of DeepSeek-V4-Flash on one of eight GPUs.
dtype: bf16
tokens: [1, 16, 64, 256, 1024]
layers:
  - {name: qwen, experts: 256, top_k: 8, hidden_size: 2048, intermediate_size: 512, quantization: nvfp4}
  - {name: deepseek, experts: 256, top_k: 6, hidden_size: 4096, intermediate_size: 256, quantization: mxfp4, gate_limit: 10}
