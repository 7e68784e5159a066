"""Kernels that prepare an operand in the workspace, for a product that follows."""
