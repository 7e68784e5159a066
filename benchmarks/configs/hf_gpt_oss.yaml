# GptOssForCausalLM, from gpt-oss-20b cut to 2 layers. `count` is how many such matrices it has.
# Taken as not quantised, since they are routers: model.layers.*.mlp.router (2).
tokens: [1, 32]  # rows of x in a call: counts, or ranges such as 1..256
dtype: bf16
epilogue: bias
count: 2
layers:
  - {name: self_attn_q_proj, in_features: 2880, out_features: 4096}
  - {name: self_attn_k_proj, in_features: 2880, out_features: 512}
  - {name: self_attn_v_proj, in_features: 2880, out_features: 512}
  - {name: self_attn_o_proj, in_features: 4096, out_features: 2880}
  - {name: mlp_router, in_features: 2880, out_features: 32}
  - {name: mlp_experts, experts: 32, top_k: 4, hidden_size: 2880, intermediate_size: 2880, quantization: mxfp4, epilogue: bias_clamped_swiglu}
  - {name: lm_head, in_features: 2880, out_features: 16768, epilogue: none, count: 1}
