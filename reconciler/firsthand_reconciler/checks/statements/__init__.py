"""Holds what a record states of the model, its token counts and its tools to what the wire held."""
