# Importing vLLM changes PyTorch for the whole process, so `test_vllm.py` runs these in another.
collect_ignore = ["in_vllm"]
