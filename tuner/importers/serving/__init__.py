"""Reshapes a model's matrices as serving engines do: sharded over GPUs, padded and fused."""
