"""tensorflow-datasets, without TensorFlow."""
