"""Plans of our own making: generated kernels, and products in pieces. Pure, like the search."""
