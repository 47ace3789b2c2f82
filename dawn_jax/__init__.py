"""DAWN: a Siamese tracker with memory-driven attention, and foreground and background memories."""
