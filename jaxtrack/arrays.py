"""Array aliases for annotations. Shapes are written beside each use, as `# (rows, 4)` or in the docstring."""

from typing import Any

from numpy.typing import NDArray

type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Flags = NDArray[Any]
type Image = NDArray[Any]  # uint8 (height, width, 3), RGB
type AnyArray = Any  # NumPy or JAX; a function returns the same kind that it receives
type PyTree = Any
