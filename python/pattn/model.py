"""A fitted model, and what it forecasts."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ._arrays import Array, like
from ._columns import Table, targets
from ._graph import Anchored, Direct, Ensemble, Inputs
from ._library import Object
from ._readout import Readout
from ._schema import Schema, known_rows
from ._values import Values


class Measure(NamedTuple):
    """The whole forecast: `masses [rows, N]` on `particles [N, *target]`."""

    masses: Array
    particles: Array


class Answers(NamedTuple):
    """`points [rows, count, *target]`, likeliest first, and their `probabilities`. Absent ones are NaN and 0."""

    points: Array
    probabilities: Array


class Handle(Object):
    """A Rust model that can be copied and pickled."""

    def __init__(self, contents: bytes | None = None) -> None:
        super().__init__("model")
        self.call("new")
        if contents is not None:
            self.call("decode", [torch.frombuffer(bytearray(contents), dtype=torch.uint8)])

    def __reduce__(self) -> tuple[Any, ...]:
        return Handle, (self.call("encode")[1][0].numpy().tobytes(),)


@dataclass
class Region:
    """A union of balls for each row: `centres [rows, 8, *target]` and `radii [rows, 8]`, NaN where there are fewer."""

    centres: Array
    radii: Array
    _handle: Handle

    def patches(self, row: int) -> list[tuple[Array, float]]:
        """The centre and the radius of each ball of `row`, densest first."""
        balls = zip(self.centres[row], self.radii[row], strict=True)
        return [(centre, float(radius)) for centre, radius in balls if radius >= 0]

    def contains(self, y: Any) -> Array:
        """`[rows]`: whether each row's region holds that row of `y`."""
        radii, values = torch.as_tensor(self.radii), targets(y)
        if len(values) != len(radii):
            raise ValueError(f"`y` expected {len(radii)} rows, one for each region, got {len(values)}")
        present = radii >= 0
        centres = targets(torch.as_tensor(self.centres)[present])
        distances = torch.full_like(radii, torch.inf)
        distances[present] = self._handle.call("distance", [centres, values[present.nonzero()[:, 0]]])[1][0]
        inside = (distances <= radii).any(1)
        return inside if isinstance(self.radii, Tensor) else inside.numpy()


class Model(nn.Module):
    """A fitted model with frozen weights, from `pattn.load` or `Regressor.model_`.

    Its methods take tables as `Regressor.fit` does, and give targets as training had them. Called as a module, it
    takes a tensor of the `columns`, passes gradients back to it, and can be scripted and exported.
    """

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        reply, (*stored, values) = handle.call("parts")
        self.header: dict[str, Any] = reply["content"]
        tensors, target, settings = (
            dict(zip(reply["names"], stored, strict=True)),
            *map(self.header.get, ["target", "settings"]),
        )
        self._handle, self._schema, self._particles = handle, Schema.of(self.header), values
        self._shape: list[int] = [-1] + (self.header["source"] or {}).get("shape", [len(target["columns"])])
        names = [feature["name"] for feature in self.header["features"]]
        self.columns: list[str] = self._schema.columns if set(names) <= set(self._schema.columns) else names
        self.space: str = target["space"]
        self.default_readout: str = settings["readout"]
        self.inputs = Inputs(self.header["features"], self.columns)
        self.ensemble = (Anchored if settings.get("anchors") else Ensemble)(tensors, self.header["members"], settings)
        self.direct = Direct(tensors, self.header["estimators"], settings["depth"]) if self.header["pull"] else None
        self.readout = Readout(tensors["particles"], self.header["set"], tensors.get("set"), self.header["pull"])
        self.values = Values(target)

    def forward(self, x: Tensor) -> Tensor:
        """`predict` for `x [rows, columns]`. A category is its place among `labels(name)`, and a gap is NaN."""
        numbers, codes = self.inputs(x)
        estimate: Tensor | None = None
        if self.direct is not None:
            estimate = self.direct(numbers, codes)
        values: Tensor = self.values(
            self.readout(self.ensemble(numbers, codes).double(), self.default_readout, estimate)
        )
        return values.reshape(self._shape)

    @torch.jit.export
    def logits(self, x: Tensor) -> Tensor:
        """`[rows, N]`: the measure on `readout.particles`, as the operators take it."""
        numbers, codes = self.inputs(x)
        logits: Tensor = self.ensemble(numbers, codes)
        return logits

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Model":
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.readout.particles.device.type in ("cpu", "cuda"):
            self._handle.call("move", device=str(self.readout.particles.device))
        return self

    def labels(self, name: str) -> list[str]:
        """The labels that the categorical feature `name` had in training, sorted."""
        return {feature["name"]: feature for feature in self.header["features"]}[name]["labels"]  # type: ignore[no-any-return]

    def _forecast(self, X: Table, what: str, **arguments: Any) -> list[Tensor]:
        features = self._schema.read(X)
        described, cells = [column.describe() for column in features], [column.cells for column in features]
        return self._handle.call("forecast", cells, features=described, read={"what": what, **arguments})[1]

    def _targets(self, X: Table, values: Tensor) -> Array:
        return like(X, values.reshape([*values.shape[:-1], *self._shape[1:]]))

    def predict(self, X: Table, readout: str | None = None) -> Array:
        """`[rows, *target]`, always in the model's set. `readout` overrides the model's own."""
        return self._targets(X, self._forecast(X, "point", readout=readout)[0])

    def sample(self, X: Table, count: int = 1, seed: int | None = None) -> Array:
        """`[rows, count, *target]`: draws from each forecast. With no `seed`, they follow `torch.manual_seed`."""
        seed = int(torch.randint(2**62, (), device="cpu")) if seed is None else int(seed)
        return self._targets(X, self._forecast(X, "sample", count=int(count), seed=seed)[0])

    def measure(self, X: Table) -> Measure:
        """Each row's masses on the model's particles."""
        return Measure(like(X, self._forecast(X, "measure")[0]), self._targets(X, self._particles.clone()))

    def answers(self, X: Table, count: int = 3) -> Answers:
        """The `count` likeliest distinct answers, up to 8."""
        points, probabilities = self._forecast(X, "answers", count=int(count))
        return Answers(self._targets(X, points), like(X, probabilities))

    def region(self, X: Table, coverage: float = 0.9) -> Region:
        """Regions that hold the truth with probability `coverage`, with radii in the target's unit."""
        centres, radii = self._forecast(X, "region", coverage=float(coverage))
        return Region(self._targets(X, centres), like(X, radii), self._handle)

    def distance(self, a: Any, b: Any) -> Array:
        """`[rows]`: how far apart two sets of targets are, in their unit."""
        return like(a, self._handle.call("distance", [targets(a), targets(b)])[1][0])

    def evaluate(self, X: Table, y: Any, coverage: float = 0.9) -> dict[str, Any]:
        """The scores that `pattn eval` prints."""
        rows, tensors = known_rows(self._schema.read(X), y, None, self._schema.missing)
        scores: dict[str, Any] = self._handle.call("evaluate", tensors, rows=rows, coverage=float(coverage))[0]
        return scores

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `pattn.load` and the `pattn` command. A failure leaves any old file whole."""
        self._handle.call("save", path=os.fspath(path))


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> Model:
    """Reads a model that `pattn fit` or `Regressor.save` wrote. This runs no code from the file."""
    os.stat(path)  # so that a missing file raises FileNotFoundError
    handle = Handle()
    handle.call("load", path=os.fspath(path))
    return Model(handle).to(device).eval()
