"""Makes stored results readable: why a plan won, and what a model gains. Needs no GPU."""
