# A layer of Llama-3-8B in each FP8 format, at every count from decode to prefill.
dtype: bf16
tokens: 1..4096
layers:
  - {name: block_qkv, in_features: 4096, out_features: 6144, quantization: fp8_block}
  - {name: channel_attn_out, in_features: 4096, out_features: 4096, quantization: fp8_channel}
