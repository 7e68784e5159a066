"""The families for experts layers, made of those for linear ones."""
