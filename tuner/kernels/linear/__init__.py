"""The families for linear layers."""
