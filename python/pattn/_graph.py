"""A model file's networks in PyTorch operations, as docs/model-format.md gives them, so that they can be exported."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ._readout import Geometry


class Inputs(Geometry):
    """From raw features `[rows, columns]` to a network's numbers, and to rows of its table of labels."""

    places: Tensor
    recipe: Tensor
    categories: Tensor

    def __init__(self, features: list[dict[str, Any]], columns: list[str]) -> None:
        super().__init__()
        # Each number is one of 4 functions of a column: scaled, sine, cosine, or whether it is missing.
        places, recipe, categories, gap = [], [], [], 1
        for feature in features:
            place = columns.index(feature["name"])
            if feature["kind"] == "category":
                categories.append((place, gap, len(feature["labels"])))
                gap += 1 + len(feature["labels"])
                continue
            spread = 180 / math.pi if feature.get("unit") == "deg" else 1.0
            scaling = feature.get("scaling", {"knee": None, "centre": 0.0, "spread": spread})
            for function in ([0] if feature["kind"] == "number" else [1, 2]) + [3] * feature["missing"]:
                places.append(place)
                recipe.append((function, scaling["knee"] or 0.0, scaling["centre"], scaling["spread"]))
        self.register_buffer("places", torch.tensor(places, dtype=torch.long))
        self.register_buffer("recipe", torch.tensor(recipe, dtype=torch.float64).view(-1, 4).T)
        self.register_buffer("categories", torch.tensor(categories, dtype=torch.long).view(-1, 3).T)
        self.width, self.padding = len(columns), int(not places)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if x.dim() != 2 or (self.width > 0 and x.shape[1] != self.width):
            raise ValueError(f"`x` expected shape [rows, {self.width}], got {list(x.shape)}")
        function, knee, centre, spread = self.recipe.unbind()
        raw = x.index_select(1, self.places).double()
        gaps = raw.isnan()
        raw = raw.masked_fill(gaps, 0.0)
        z = (torch.where(knee > 0, (raw / knee.masked_fill(knee == 0, 1.0)).asinh(), raw) - centre) / spread
        z = z.clamp(-1e9, 1e9)
        numbers = torch.where(function == 0, z / (1 + (z / 4).square()).sqrt(), z.sin())
        numbers = torch.where(function == 2, z.cos(), numbers).masked_fill(gaps, 0.0)
        numbers = torch.where(function == 3, gaps.double(), numbers)

        places, gap, count = self.categories.unbind()
        index = x.index_select(1, places).double()
        codes = torch.where((index >= 0) & (index < count), gap + 1 + index.nan_to_num().long(), 0)
        return nn.functional.pad(numbers, [0, self.padding]), torch.where(index.isnan(), gap, codes)


class Layer(nn.Module):
    """One affine map for each member."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias.unsqueeze(1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


def _stack(tensors: dict[str, Tensor], members: int, name: str, role: str = "member") -> Tensor:
    """One tensor of every network. Only the labels may be absent."""
    return torch.stack([tensors.get(f"{role}.{member}.{name}", torch.zeros(1, 0)) for member in range(members)])


def _inputs(numbers: Tensor, codes: Tensor, labels: Tensor) -> Tensor:
    return torch.cat([numbers.to(labels.dtype).expand(len(labels), -1, -1), labels[:, codes].flatten(2)], 2)


class Anchored(nn.Module):
    """`Ensemble` for paper 1's network."""

    labels: Tensor

    def __init__(self, tensors: dict[str, Tensor], members: int, settings: dict[str, Any]) -> None:
        super().__init__()
        stack, self.depth = partial(_stack, tensors, members), int(settings["depth"])
        hidden = range(self.depth if settings["latent"] is None else 2 * self.depth + 1)
        self.hidden = nn.ModuleList(Layer(stack(f"hidden.{i}.weight"), stack(f"hidden.{i}.bias")) for i in hidden)
        self.out = Layer(stack("keys")[..., 1:].mT, stack("keys")[..., 0])
        self.register_buffer("labels", stack("labels"))
        self.neighbours, self.is_ridge = int(settings["neighbours"] or 1), settings["training"] == "ridge"

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        state = _inputs(numbers, codes, self.labels)
        for i, layer in enumerate(self.hidden):
            state = layer(state)
            state = state.relu() if i < self.depth else state if i == self.depth else nn.functional.silu(state)
        out: Tensor = self.out(state)
        if self.is_ridge:
            lowered = (out.sort(2, descending=True)[0].cumsum(2) - 1) / torch.ones_like(out).cumsum(2)
            out = out - lowered.amax(2, True)
            out = torch.where(out > 0, out.clamp_min(1e-30).log(), -math.inf)
        masses = out.softmax(2).mean(0).repeat_interleave(self.neighbours, 1) / self.neighbours
        return torch.where(masses > 0, masses.clamp_min(1e-38).log(), -math.inf)


class Residual(nn.Module):
    """From what `Inputs` gives to `[networks, rows, outputs]`."""

    linear: Tensor
    labels: Tensor

    def __init__(self, stack: Callable[[str], Tensor], depth: int) -> None:
        super().__init__()
        layers = [Layer(stack(f"hidden.{i}.weight"), stack(f"hidden.{i}.bias")) for i in range(depth)]
        self.first, self.rest = layers[0], nn.ModuleList(layers[1:])
        self.out = Layer(stack("out.weight"), stack("out.bias"))
        self.register_buffer("linear", stack("linear.weight"))
        self.register_buffer("labels", stack("labels"))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        x = _inputs(numbers, codes, self.labels)
        state = nn.functional.silu(self.first(x))
        for layer in self.rest:
            state = state + nn.functional.silu(layer(state))
        out: Tensor = self.out(state) + x @ self.linear
        return out


class Direct(Geometry):
    """From what `Inputs` gives to the direct estimate."""

    frame: Tensor

    def __init__(self, tensors: dict[str, Tensor], count: int, depth: int) -> None:
        super().__init__()
        self.networks = Residual(partial(_stack, tensors, count, role="estimator"), depth)
        self.register_buffer("frame", tensors["estimator.frame"])

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        factors, offsets, low, high = self.frame.unbind()
        return torch.clamp(self.networks(numbers, codes).double().mean(0) * factors + offsets, low, high)


class Ensemble(nn.Module):
    """From what `Inputs` gives to the logarithm of each particle's mass."""

    keys: Tensor
    prior: Tensor

    def __init__(self, tensors: dict[str, Tensor], members: int, settings: dict[str, Any]) -> None:
        super().__init__()
        self.networks = Residual(partial(_stack, tensors, members), settings["depth"])
        self.register_buffer("keys", _stack(tensors, members, "keys"))
        self.register_buffer("prior", tensors["prior"])

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        out = self.networks(numbers, codes)
        query, key = out[..., 1:], self.keys[..., 1:].mT
        squared = torch.baddbmm(query.square().sum(2, True) + key.square().sum(1, True), query, key, alpha=-2)
        fall = 3 * out[..., :1].clamp(-8, 6).exp()
        logits: Tensor = (self.keys[..., 0] + self.prior).unsqueeze(1) - fall * squared.clamp_min(1e-6).sqrt()
        return logits.log_softmax(2).logsumexp(0) - math.log(len(self.keys))
