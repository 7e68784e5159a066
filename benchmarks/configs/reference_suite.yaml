# The 85 linear layers on which docs/performance.md measures the tuner.
dtype: bf16
layers:
  # Llama-3-8B
  - {name: llama8b_qkv, in_features: 4096, out_features: 6144, tokens: [1, 16, 64, 256, 1024]}
  - {name: llama8b_attn_out, in_features: 4096, out_features: 4096, tokens: [1, 16, 64, 256, 1024]}
  - {name: llama8b_mlp_up, in_features: 4096, out_features: 28672, tokens: [1, 16, 64, 256, 1024]}
  - {name: llama8b_mlp_down, in_features: 14336, out_features: 4096, tokens: [1, 16, 64, 256, 1024]}
  # Llama-3.2-1B
  - {name: llama1b_qkv, in_features: 2048, out_features: 3072, tokens: [1, 16, 64, 256]}
  - {name: llama1b_attn_out, in_features: 2048, out_features: 2048, tokens: [1, 16, 64, 256]}
  - {name: llama1b_mlp_up, in_features: 2048, out_features: 16384, tokens: [1, 16, 64, 256]}
  - {name: llama1b_mlp_down, in_features: 8192, out_features: 2048, tokens: [1, 16, 64, 256]}
  # GPT-2
  - {name: gpt2_qkv, in_features: 768, out_features: 2304, tokens: [1, 16, 512]}
  - {name: gpt2_attn_out, in_features: 768, out_features: 768, tokens: [1, 16, 512]}
  - {name: gpt2_mlp_up, in_features: 768, out_features: 3072, tokens: [1, 16, 512]}
  - {name: gpt2_mlp_down, in_features: 3072, out_features: 768, tokens: [1, 16, 512]}
  - {name: gpt2_head, in_features: 768, out_features: 50257, tokens: [1, 16, 512]}
  # Llama-3-70B at tensor-parallel 8
  - {name: llama70b_tp8_qkv, in_features: 8192, out_features: 1280, tokens: [1, 16, 64, 256]}
  - {name: llama70b_tp8_attn_out, in_features: 1024, out_features: 8192, tokens: [1, 16, 64, 256]}
  - {name: llama70b_tp8_mlp_up, in_features: 8192, out_features: 7168, tokens: [1, 16, 64, 256]}
  - {name: llama70b_tp8_mlp_down, in_features: 3584, out_features: 8192, tokens: [1, 16, 64, 256]}
  # Llama-3-8B at ragged token counts
  - {name: ragged_qkv, in_features: 4096, out_features: 6144, tokens: [200, 333, 600, 1100]}
  - {name: ragged_attn_out, in_features: 4096, out_features: 4096, tokens: [200, 333, 600, 1100]}
  - {name: ragged_mlp_down, in_features: 14336, out_features: 4096, tokens: [200, 333, 600, 1100]}
  # Mixture-of-experts routers
  - {name: router_128, in_features: 2048, out_features: 128, tokens: [1, 16, 256]}
  - {name: router_256, in_features: 7168, out_features: 256, tokens: [1, 16, 256]}
