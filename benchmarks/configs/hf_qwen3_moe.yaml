# Qwen3MoeForCausalLM, from Qwen3-30B-A3B cut to 2 layers. `count` is how many such matrices it has.
tokens: [1, 32]  # rows of x in a call: counts, or ranges such as 1..256
dtype: bf16
count: 2
layers:
  - {name: self_attn_q_proj, in_features: 2048, out_features: 4096}
  - {name: self_attn_k_proj, in_features: 2048, out_features: 512}
  - {name: self_attn_v_proj, in_features: 2048, out_features: 512}
  - {name: self_attn_o_proj, in_features: 4096, out_features: 2048}
  - {name: mlp_experts, experts: 128, top_k: 8, hidden_size: 2048, intermediate_size: 768, epilogue: swiglu}
  - {name: mlp_gate, in_features: 2048, out_features: 128}
  - {name: lm_head, in_features: 2048, out_features: 6336, count: 1}
