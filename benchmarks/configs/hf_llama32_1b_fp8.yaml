# LlamaForCausalLM, from Llama-3.2-1B in FP8. `count` is how many such matrices it has.
tokens: [1, 16, 64]  # rows of x in a call: counts, or ranges such as 1..256
dtype: bf16
quantization: fp8_channel
count: 16
layers:
  - {name: self_attn_q_proj, in_features: 2048, out_features: 2048}
  - {name: self_attn_k_proj, in_features: 2048, out_features: 512}
  - {name: self_attn_v_proj, in_features: 2048, out_features: 512}
  - {name: self_attn_o_proj, in_features: 2048, out_features: 2048}
  - {name: mlp_gate_proj, in_features: 2048, out_features: 8192}
  - {name: mlp_up_proj, in_features: 2048, out_features: 8192}
  - {name: mlp_down_proj, in_features: 8192, out_features: 2048}
  # Shares the embedding's weights.
  - {name: lm_head, in_features: 2048, out_features: 128256, quantization: none, count: 1}
