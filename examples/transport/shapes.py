"""The distribution that both examples aim for."""

import math

import torch
from torch import Tensor


def spiral(count: int) -> Tensor:
    turns = 1.5 * torch.rand(count, 1).sqrt()
    curve = torch.cat([(2 * math.pi * turns).cos(), (2 * math.pi * turns).sin()], 1) * turns * 1.4
    return curve + 0.06 * torch.randn(count, 2)
