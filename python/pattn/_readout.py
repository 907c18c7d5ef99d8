"""The module that turns measures into points of a set."""

# TorchScript misreads some `type: ignore` comments inside the methods that it compiles.
# mypy: disable-error-code="attr-defined, no-untyped-call"

from collections.abc import Callable

import torch
from torch import Tensor, nn

from .ops import attention, frechet_mean, frechet_median, medoid, mode
from .sets import Set


class Geometry(nn.Module):
    """A module whose float64 buffers stay so when it is cast, since rounding would move points out of their set."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Geometry":
        def keep(tensor: Tensor) -> Tensor:
            changed = fn(tensor)
            is_coarser = changed.element_size() < tensor.element_size()
            return tensor.to(changed.device) if is_coarser else changed

        super()._apply(keep, recurse)
        return self


class Readout(Geometry):
    """Holds the particles. A set cannot be asked from a compiled or exported module; there, `auto` on a set that is
    not convex is always the medoid."""

    particles: Tensor

    def __init__(self, particles: Tensor, space: str, within: Set | None) -> None:
        super().__init__()
        self.register_buffer("particles", particles)
        self.space, self.within = space, within
        self.is_free, self.is_convex = within is None, within is None or within.is_convex

    def forward(self, logits: Tensor, readout: str = "auto") -> Tensor:
        if readout not in ["auto", "median", "mean", "medoid", "mode", "expectation"]:
            raise ValueError(f"`readout` expected auto, median, mean, medoid, mode or expectation, got {readout}")
        if readout == "expectation":
            return attention(logits, self.particles, None, self.space)
        if readout in ["median", "mean"] and not self.is_convex:
            raise ValueError(f"the read-out `{readout}` could leave the set, which is not convex; use auto or medoid")
        can_ask = not self.is_free
        if torch.jit.is_scripting() or torch.jit.is_tracing() or torch.compiler.is_compiling():
            can_ask = False
        if readout == "mode":
            return mode(logits, self.particles, None, self.space)
        if readout == "medoid" or not (self.is_convex or can_ask):
            return medoid(logits, self.particles, None, self.space)
        if readout == "mean":
            points = frechet_mean(logits, self.particles, None, self.space)
        else:
            points = frechet_median(logits, self.particles, None, self.space)
        return self._settle(points, logits) if can_ask else points

    @torch.jit.unused
    def _settle(self, points: Tensor, logits: Tensor) -> Tensor:
        """Swaps a median outside the set for the medoid, and undoes rounding."""
        assert self.within is not None
        if not self.is_convex:
            outside = ~self.within.contains(points).to(points.device)
            points = points.clone()
            points[outside] = medoid(logits[outside], self.particles, None, self.space)
        return self.within.project(points) + (points - points.detach())
