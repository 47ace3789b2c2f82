"""Bridges to programs that are not written in JAX."""
