"""This module names the array types that the packages pass to each other."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Rows = NDArray[Any]
"""The rows of a matrix are `Words` at p = 2, and otherwise `Bytes`."""
