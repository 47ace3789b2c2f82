"""Convolution, correlation and resampling, in the forms that XLA runs fastest."""
