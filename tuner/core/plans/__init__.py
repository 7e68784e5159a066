"""The ways to run a problem: library algorithms, and steps that launch kernels of ours."""
