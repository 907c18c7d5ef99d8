"""The module that turns measures into points of a set."""

# TorchScript misreads some `type: ignore` comments inside the methods that it compiles.
# mypy: disable-error-code="no-untyped-call"

import json
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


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
    """Holds the particles, and a stored set: its description and any numbers."""

    particles: Tensor
    numbers: Tensor

    def __init__(
        self, particles: Tensor, within: dict[str, Any], numbers: Tensor | None, pull: dict[str, float] | None = None
    ) -> None:
        super().__init__()
        self.register_buffer("particles", particles)
        self.register_buffer("numbers", particles.new_zeros(0) if numbers is None else numbers, persistent=False)
        self.space, self.within = str(within["space"]), json.dumps(within)
        self.share, self.reach = (pull["share"], pull["reach"]) if pull else (0.0, 0.0)

    def forward(self, logits: Tensor, readout: str = "auto", estimate: Tensor | None = None) -> Tensor:
        points: Tensor = torch.ops.pattn._read_out(
            self.particles, logits, self.numbers, estimate, self.space, self.within, readout, self.share, self.reach
        )
        return points
