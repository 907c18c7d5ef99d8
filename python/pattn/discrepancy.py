"""Distances between samples, and from a sample to a distribution.

A sample is `[n, *point]`, or `[n]` on the line or the circle. Masses `[n]` are divided by their sum, and are equal
if absent. Each result is one number, with gradients for every tensor, and takes memory linear in the sample sizes.
"""

import torch
from torch import Tensor

from . import _library  # noqa: F401  # registers torch.ops.pattn


def wasserstein_distance(
    x: Tensor,
    y: Tensor,
    x_mass: Tensor | None = None,
    y_mass: Tensor | None = None,
    space: str = "euclidean",
    p: float = 1.0,
) -> Tensor:
    """The exact Wasserstein-`p` distance. The plan is found on the CPU, whatever the device.

    >>> wasserstein_distance(torch.tensor([0.0, 1.0]), torch.tensor([3.0, 2.0]))
    tensor(2.)
    """
    return torch.ops.pattn.wasserstein_distance(x, y, x_mass, y_mass, space, p)


def mmd(
    x: Tensor,
    y: Tensor,
    x_mass: Tensor | None = None,
    y_mass: Tensor | None = None,
    kernel: str = "gaussian",
    bandwidth: float | None = None,
) -> Tensor:
    """The maximum mean discrepancy: the root of the biased estimate of `mmd_squared`.

    >>> mmd(torch.tensor([0.0]), torch.tensor([2.0]), kernel="energy")
    tensor(2.)
    """
    return torch.ops.pattn.mmd(x, y, x_mass, y_mass, kernel, bandwidth)


def mmd_squared(
    x: Tensor,
    y: Tensor,
    x_mass: Tensor | None = None,
    y_mass: Tensor | None = None,
    kernel: str = "gaussian",
    bandwidth: float | None = None,
    unbiased: bool = True,
) -> Tensor:
    """`E k(X, X′) + E k(Y, Y′) − 2 E k(X, Y)`. The unbiased estimate can be negative.

    With distance d and bandwidth h, `kernel` is "gaussian", exp(−d² / 2h²); "laplace", exp(−d / h); "imq",
    (h² + d²)^(−½); or "energy", −d. By default h is the median distance between distinct points, held constant.

    >>> x = torch.tensor([0.0, 1.0])
    >>> mmd_squared(x, x, bandwidth=1.0)
    tensor(-0.3935)
    """
    return torch.ops.pattn.mmd_squared(x, y, x_mass, y_mass, kernel, bandwidth, unbiased)


def ksd(x: Tensor, score: Tensor, mass: Tensor | None = None, kernel: str = "imq", bandwidth: float = 1.0) -> Tensor:
    """The kernel Stein discrepancy from the distribution whose log density has the gradient `score` at `x`.

    `kernel` is "imq" or "gaussian", as for `mmd_squared`.

    >>> x = torch.randn(1000, 2)
    >>> bool(ksd(x, -x) < ksd(x + 1, -(x + 1)))
    True
    """
    return torch.ops.pattn.ksd(x, score, mass, kernel, bandwidth)
