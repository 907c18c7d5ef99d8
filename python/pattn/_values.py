"""Writes points of a space as the user keeps them, in PyTorch operations, so that this can be exported."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ._readout import Geometry
from .ops import attention


class Form(Geometry):
    """One factor of the target, whose coordinates start at `start`."""

    lows: Tensor
    entries: Tensor

    def __init__(self, factor: str, form: dict[str, Any], unit: str | None, start: int) -> None:
        super().__init__()
        name, _, size = factor.partition("@")[0].partition(":")
        self.form, self.turn = str(form["form"]), 360.0 if unit == "deg" else math.tau
        self.start, self.end = start, start + int(size) ** (2 if name.startswith("spd") else 1)
        self.longitude_first = bool(form.get("longitude_first"))
        self.register_buffer("lows", torch.tensor(form.get("signed", False)).double() * -self.turn / 2)
        rows, columns = torch.triu_indices(*[int(size) if self.form == "triangle" else 0] * 2)
        self.register_buffer("entries", rows * int(size) + columns)

    def wrap(self, radians: Tensor) -> Tensor:
        turned = (radians * (self.turn / math.tau) - self.lows) % self.turn
        return turned.masked_fill(turned >= self.turn * (1 - 1e-13), 0.0) + self.lows

    def forward(self, points: Tensor) -> Tensor:
        x = points[:, self.start : self.end]
        if self.form == "percent":
            return 100 * x
        if self.form == "angles":
            return self.wrap(x)
        if self.form == "place":
            latitude = x[:, 2].atan2(x[:, 0].hypot(x[:, 1])) * (self.turn / math.tau)
            both = torch.stack([latitude, self.wrap(x[:, 1].atan2(x[:, 0]))], 1)
            return both.flip(1) if self.longitude_first else both
        if self.form == "matrix":
            return attention(torch.zeros_like(x[:, :1]), x.unsqueeze(1), None, "rotation").flatten(1)
        return x.index_select(1, self.entries) if self.form == "triangle" else x


class Values(nn.Module):
    """From points `[rows, *point]` to the target's columns."""

    def __init__(self, target: dict[str, Any]) -> None:
        super().__init__()
        forms: list[Form] = []
        for factor, form in zip(target["space"].split("*"), target["forms"], strict=True):
            forms.append(Form(factor, form, target["unit"], forms[-1].end if forms else 0))
        self.forms = nn.ModuleList(forms)

    def forward(self, points: Tensor) -> Tensor:
        return torch.cat([form(points.flatten(1)) for form in self.forms], 1)
