"""Decisions learned from a cost, with no targets."""

import math
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ._arrays import Array, as_tensor, like
from ._library import Object
from .sets import Set

Function = Callable[[Any, Any], ArrayLike | Tensor]


class Decisions(NamedTuple):
    """`points [rows, *point]`, and whether each is `feasible`. A row that no particle is allowed for is NaN."""

    points: Array
    feasible: Array


class Policy:
    """Learns the point of `within` that minimises `cost(x, y)` for each input `x`.

    >>> import pattn
    >>> disk = pattn.sets.Ball([0, 0], 1)
    >>> nearest = Policy(disk, lambda x, y: (x - y).square().sum(1), steps=200, particles=256)
    >>> nearest.fit(2 * torch.randn(2000, 2)).decide(torch.tensor([[1.8, 2.4]])).points.round(decimals=1)
    tensor([[0.6000, 0.8000]])

    Args:
        within: A bounded set.
        cost: From inputs `[n, features]` and points `[n, *point]` to `[n]`. It gets tensors if the inputs were one, and
            training then uses its gradient if it has one. Otherwise it gets NumPy arrays.
        constraint: Likewise to `[n]` or `[n, constraints]`, at most 0 where the point is allowed for that input.
        penalty: Makes the constraint soft: this times the excess over 0 is added to the cost.
        steps, particles, width, depth: By default 3,000 steps, at most 2,048 particles, and 3 layers of 96.
    """

    def __init__(
        self,
        within: Set,
        cost: Function,
        constraint: Function | None = None,
        penalty: float | None = None,
        *,
        steps: int | None = None,
        particles: int | None = None,
        width: int | None = None,
        depth: int | None = None,
        seed: int = 0,
    ) -> None:
        if not isinstance(within, Set):
            raise TypeError(f"`within` expected one of pattn.sets, got {type(within).__name__}")
        self.within, self.cost, self.constraint, self.penalty = within, cost, constraint, penalty
        self.options = {"steps": steps, "particles": particles, "width": width, "depth": depth, "seed": seed}
        self._parts: tuple[dict[str, Any], list[Tensor]] | None = None

    def fit(self, X: ArrayLike | Tensor) -> "Policy":
        """Trains afresh on inputs `[rows, features]` like those to be decided, on their device."""
        within, numbers = self.within._store()
        options = {name: operator.index(value) for name, value in self.options.items() if value is not None}
        self._parts = self._run("fit", X, [] if numbers is None else [numbers], within=within, options=options)
        self._parts[0]["about"]["columns"] = _names(X)
        return self

    def decide(self, X: ArrayLike | Tensor, refine: int = 0) -> Decisions:
        """One forward pass. With `refine`, that many of the likeliest particles are scored, and the cheapest wins."""
        if refine < 0:
            raise ValueError(f"`refine` expected at least 0, got {refine}")
        header, tensors = self._fitted()
        if (names := _names(X)) and (wanted := header["about"]["columns"]):
            if absent := [name for name in wanted if name not in names]:
                raise ValueError(f"`X` lacks the column `{absent[0]}`")
            X = np.asarray(X)[:, [names.index(name) for name in wanted]]
        return Decisions(*(like(X, part) for part in self._run("decide", X, tensors, **header, refine=int(refine))[1]))

    @property
    def particles_(self) -> Tensor:
        """`[N, *point]`: the points that decisions are made from."""
        return self._fitted()[1][0].clone()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes what was learned, as safetensors. The set and the functions stay in your program."""
        header, tensors = self._fitted()
        Object("policy").call("save", tensors, **header, path=os.fspath(path))

    def load(self, path: str | os.PathLike[str]) -> "Policy":
        """Takes up what `save` wrote, in place of `fit`."""
        header, tensors = Object("policy").call("load", path=os.fspath(path))
        if header["about"]["space"] != self.within.space or not self.within.contains(tensors[0]).all():
            raise ValueError(f"{path} was fitted on another set: its particles are not in {self.within}")
        if header["about"]["mixes"] and not self.within.is_convex:
            raise ValueError(f"{path} was fitted on a convex set, and its decisions could leave {self.within}")
        self._parts = header, tensors
        return self

    def _fitted(self) -> tuple[dict[str, Any], list[Tensor]]:
        if self._parts is None:
            raise RuntimeError("the policy has not been fitted; call `fit` first")
        return self._parts

    def _run(
        self, method: str, X: ArrayLike | Tensor, tensors: Sequence[Tensor], **arguments: Any
    ) -> tuple[dict[str, Any], list[Tensor]]:
        """Answers Rust's questions about the cost and the constraint until it is done."""
        work, penalty = Object("policy"), None if self.penalty is None else float(self.penalty)
        if penalty is not None and not math.isfinite(penalty):
            raise ValueError(f"`penalty` expected a finite number, got {penalty}; leave it out for a hard constraint")
        terms = {"constrained": self.constraint is not None, "penalty": penalty}
        # A frame with columns of several types gives objects.
        x = as_tensor(X if isinstance(X, Tensor) or np.asarray(X).dtype != object else np.asarray(X, float))
        reply, results = work.call(method, [x, *tensors], terms=terms, **arguments)
        while "ask" in reply:
            with torch.inference_mode(False), torch.set_grad_enabled(results[1].requires_grad):
                answer = as_tensor(getattr(self, reply["ask"])(*(like(X, part) for part in results)))
            reply, results = work.call("answer", [answer])
        return reply, results


def _names(X: Any) -> list[str]:
    return [str(name) for name in getattr(X, "columns", ())]
