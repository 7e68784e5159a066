"""Runs tables inside serving engines. What is particular to one engine is in its own folder."""
