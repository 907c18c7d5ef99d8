"""Users' arrays as tensors."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Array = NDArray[Any] | Tensor
"""A tensor if the input was one, and otherwise a NumPy array."""


def like(given: Any, result: Tensor) -> Array:
    """`result` as the kind of array that the user gave."""
    return result.to(given.device) if isinstance(given, Tensor) else result.detach().numpy()


def as_tensor(values: ArrayLike | Tensor) -> Tensor:
    """Python's own floats become float64, where `torch.as_tensor` would round them."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))
