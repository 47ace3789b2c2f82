"""Samples targets, and renders and augments training clips on the host."""
