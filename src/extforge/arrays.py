"""Names for the array types that the layers pass to each other."""

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
Flags = NDArray[np.bool_]
