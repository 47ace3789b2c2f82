"""Hyperparameter search and ablation: many settings, seeds and sequences as one batch, with intervals."""
