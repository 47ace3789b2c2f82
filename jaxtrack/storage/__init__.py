"""Atomic writes, manifests and format migration."""
