"""Users' arrays as tensors."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def as_tensor(values: ArrayLike | Tensor) -> Tensor:
    """Python's own floats become float64, where `torch.as_tensor` would round them."""
    return values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, order="C"))
