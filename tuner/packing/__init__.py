"""The arrays of a quantised weight, and the layouts that checkpoints have for them."""
