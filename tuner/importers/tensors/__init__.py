"""Reads the headers of a checkpoint's safetensors files, and relates them to the model."""
