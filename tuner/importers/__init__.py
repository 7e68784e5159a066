"""Reads a model, or a library's log, into the draft of a config."""
