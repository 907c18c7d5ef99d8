"""Semi-discrete optimal transport."""

import os
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.distributions import Distribution

from ._arrays import as_tensor
from ._library import Object
from .sets import Set

Source = str | Set | Distribution | Callable[[int], ArrayLike | Tensor]


class Transport:
    """The optimal map, for squared distance, from a source distribution to `points [n, d]`.

    `mass [n]` is divided by its sum, and is equal if absent. `source` is "normal", "uniform" (on the unit cube),
    a set to be uniform on, a `torch.distributions` object, or a function from a count to that many samples.

    >>> transport = Transport(torch.tensor([[-1.0], [1.0]]), [0.25, 0.75], source="uniform").fit()
    >>> transport.assign(torch.tensor([[0.2], [0.3]]))
    tensor([0, 1])
    """

    error_: float
    """The share of the mass that is in the wrong cell, on fresh samples and corrected for their noise."""
    converged_: bool
    """Whether that is within the tolerance. If not, the fit stopped at its time limit."""
    mass_: Tensor
    """Each point's share. The first of equal points has all of theirs."""
    bias_: Tensor
    """The map is the gradient of `(x @ points.T + bias_).amax(-1)`, which needs float64 far from the origin."""

    def __init__(
        self, points: ArrayLike | Tensor, mass: ArrayLike | Tensor | None = None, source: Source = "normal"
    ) -> None:
        self.points, self.mass = as_tensor(points), None if mass is None else as_tensor(mass)
        self.source = _checked(source)
        self._object: Object | None = None

    def fit(
        self, tolerance: float = 0.01, seconds: float = 60.0, progress: bool = True, *, _reference: bool = False
    ) -> "Transport":
        """Fits the cells on the points' device, until at most `tolerance` of the mass is misplaced.

        After `seconds` it stops short of that, with a warning. A long fit shows its `progress` on stderr.
        Follows `torch.manual_seed`.
        """
        solver, bar = Object("transport"), _Bar()
        state, _ = solver.call(
            "start",
            [self.points] if self.mass is None else [self.points, self.mass],
            source=self.source if isinstance(self.source, str) else "custom",
            options={"tolerance": tolerance, "seconds": min(seconds, 1e300), "reference": _reference},
        )
        try:
            while state["wanted"]:
                state, _ = solver.call("step", [] if isinstance(self.source, str) else [self._draw(state["wanted"])])
                if progress:
                    bar.show(state["done"], state["words"])
        finally:
            bar.close()
        words = self._hold(solver)["words"]
        if not self.converged_:
            warnings.warn(f"Transport {words}; raise `seconds` to lower it", stacklevel=2)
        return self

    def _draw(self, count: int) -> Tensor:
        if isinstance(self.source, Set):
            return self.source.sample(count, torch.float64)
        if isinstance(self.source, Distribution):
            return self.source.sample(torch.Size([count]))
        if isinstance(self.source, str):
            raise ValueError("the map's file does not keep a source of your own; pass `source` to `Transport.load`")
        return as_tensor(self.source(count))

    def _hold(self, fitted: Object) -> Any:
        facts, (self.points, self.mass_, self.bias_) = fitted.call("describe")
        self._object, self.error_, self.converged_ = fitted, facts["report"]["error"], facts["report"]["converged"]
        return facts

    def _call(self, method: str, *tensors: Tensor, **arguments: Any) -> list[Tensor]:
        if self._object is None:
            raise RuntimeError("the map has not been fitted; call `fit` first")
        return self._object.call(method, tensors, **arguments)[1]

    def assign(self, x: ArrayLike | Tensor) -> Tensor:
        """The index of the point that each of `x [..., d]` goes to."""
        return self._call("assign", as_tensor(x))[0]

    def sample(self, count: int) -> Tensor:
        """The points `[count, d]` that fresh samples of the source go to. Follows `torch.manual_seed`."""
        if count < 0:
            raise ValueError(f"sample: `count` expected at least 0, got {count}")
        if self.source in ("normal", "uniform"):
            return self._call("sample", count=int(count))[0]
        x = self._draw(count)
        return self.points[self.assign(x.reshape(count, -1)).to(self.points.device)]

    def network(self, dtype: torch.dtype | None = None) -> nn.Sequential:
        """`Linear` and `ReLU` layers from `x [count, d]` to the potential `[count, 1]`, whose gradient is the map.

        There are ⌈log₂ n⌉ ReLUs, and all weights but the first are sparse. It runs without `pattn`.
        """
        first, bias, *later = (
            part.to(self.points.device, dtype or self.points.dtype) for part in self._call("network")
        )
        layers: list[nn.Module] = []
        for weight in [first, *later]:
            linear = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
            linear.weight = nn.Parameter(weight, requires_grad=False)
            layers += [linear, nn.ReLU()]
        layers[0].bias = nn.Parameter(bias, requires_grad=False)
        return nn.Sequential(*layers[:-1])

    def to(self, device: torch.device | str) -> "Transport":
        """Moves the points to `device`, where `fit` and `sample` then work."""
        self.points = self.points.to(device)
        if self._object is not None:
            self._call("to", self.points)
            self._hold(self._object)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the map as safetensors. A file that was there is replaced only once the new one is whole."""
        self._call("save", path=os.fspath(path))

    @staticmethod
    def load(path: str | os.PathLike[str], source: Source | None = None) -> "Transport":
        """Reads a map onto the CPU. To `sample` from a source of your own, pass that again."""
        loaded, fitted = Transport([]), Object("transport")
        fitted.call("load", path=os.fspath(path))
        saved = loaded._hold(fitted)["source"]
        loaded.mass, loaded.source = loaded.mass_, saved if source is None else _checked(source)
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_object": None if self._object is None else self._call("to_bytes")[0]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_object"] is not None:
            self._object = Object("transport")
            self._call("from_bytes", state["_object"])
            self.to(self.points.device)


def _checked(source: Source) -> Source:
    if source not in ("normal", "uniform") if isinstance(source, str) else not _can_draw(source):
        raise ValueError(f"`source` expected 'normal', 'uniform', a set, a distribution or a function, got {source!r}")
    return source


def _can_draw(source: object) -> bool:
    return isinstance(source, Set | Distribution) or callable(source)


class _Bar:
    """A progress bar that appears only once there has been a wait."""

    def __init__(self) -> None:
        self._next, self._shown = time.monotonic() + 2, False

    def show(self, done: float, words: str) -> None:
        if time.monotonic() >= self._next:
            print(f"\rfitting [{'#' * round(30 * done):<30}] {words:<20}", end="", file=sys.stderr, flush=True)
            self._next, self._shown = time.monotonic() + 0.5, True

    def close(self) -> None:
        if self._shown:
            print(file=sys.stderr)
