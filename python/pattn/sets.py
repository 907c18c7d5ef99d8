"""Constraint sets: the part of a space that predictions must lie in.

>>> weights = Polytope(A=[[1, 1, 0]], b=[0.5], space="simplex")
>>> weights.project([1.0, 0.0, 0.0]).round(decimals=6)
tensor([0.5000, 0.0000, 0.5000], dtype=torch.float64)
>>> bool(weights.contains(weights.particles(100)).all())
True
"""

import json
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ._arrays import as_tensor
from ._library import Object

__all__ = ["Ball", "Box", "Image", "Points", "Polytope", "Region", "Sampled", "Set", "Whole", "read"]


class Set:
    """A closed, non-empty subset of a space. Points are `[..., *point]`, in the coordinates that operators take."""

    space: str
    """The space, with its sizes."""
    is_convex: bool
    """Whether means and medians of its points stay in it."""

    def _make(self, method: str, numbers: Tensor | None = None, **arguments: Any) -> None:
        self._object = Object("set")
        facts, _ = self._object.call(method, [] if numbers is None else [numbers], **arguments)
        self.space, self.is_convex, self._words = facts["space"], facts["is_convex"], facts["words"]

    def _describe(self, space: str, kind: str, numbers: Tensor | None = None, **fields: Any) -> None:
        self._make("restore", numbers, description={"space": space, "shape": {"type": kind, **fields}})

    def _store(self) -> tuple[dict[str, Any], Tensor | None]:
        description, numbers = self._object.call("store")
        return description, next(iter(numbers), None)

    def __getstate__(self) -> tuple[dict[str, Any], Tensor | None]:
        return self._store()

    def __setstate__(self, state: tuple[dict[str, Any], Tensor | None]) -> None:
        self._make("restore", state[1], description=state[0])

    def __repr__(self) -> str:
        return f"<{self._words} in {self.space}>"

    def _generate(self, count: int, seed: int, even: bool, dtype: torch.dtype | None) -> Tensor:
        if count < 1:
            raise ValueError(f"`count` expected at least 1, got {count}")
        _, (points,) = self._object.call("particles", count=int(count), seed=int(seed) % 2**64, even=even)
        dtype = dtype or torch.get_default_dtype()
        return points if dtype == torch.float64 else self.project(points.to(dtype))

    def particles(self, count: int, seed: int = 0, dtype: torch.dtype | None = None) -> Tensor:
        """`count` evenly spread points of the set, in random order. A shorter list gives all that it has."""
        return self._generate(count, seed, True, dtype)

    def sample(self, count: int, dtype: torch.dtype | None = None) -> Tensor:
        """`count` random points, uniform on the set. Follows `torch.manual_seed`."""
        return self._generate(count, int(torch.randint(2**62, (), device="cpu")), False, dtype)

    def distance(self, points: ArrayLike | Tensor) -> Tensor:
        """How far each point is from the set, in float64 and with no gradient."""
        return self._object.call("distance", [as_tensor(points)])[1][0]

    def contains(self, points: ArrayLike | Tensor) -> Tensor:
        """Whether each point is in the set, up to the rounding of its dtype."""
        return self._object.call("contains", [as_tensor(points)])[1][0]

    def project(self, points: ArrayLike | Tensor) -> Tensor:
        """The nearest points of the set, far enough inside that printing leaves them there. It has no gradient."""
        return self._object.call("project", [as_tensor(points)])[1][0]


def _listed(name: str, numbers: ArrayLike | Tensor | None, unbounded: float | None = None) -> Any:
    """`numbers` for JSON, where `unbounded` is written as null."""
    if numbers is None:
        return None
    array = as_tensor(numbers).detach().cpu().double().numpy()
    absent = array == unbounded
    if not (np.isfinite(array) | absent).all():
        raise ValueError(f"`{name}` expected finite numbers, got {array[~np.isfinite(array) & ~absent].flat[0]}")
    return np.where(absent, np.array(None), array).tolist()


def _bounds(lower: ArrayLike | Tensor | None, upper: ArrayLike | Tensor | None) -> dict[str, Any]:
    return {"lower": _listed("lower", lower, -math.inf), "upper": _listed("upper", upper, math.inf)}


class Whole(Set):
    """All of a space, given with its size, as in `"sphere:3"`. Only a compact one has particles."""

    def __init__(self, space: str) -> None:
        self._describe(space, "whole")

    @staticmethod
    def _around(points: Tensor, space: str) -> "Whole":
        """The space that `points [count, *point]` lie in, which need not give its sizes."""
        return Whole(Points(points[:1], space).space)


class Box(Set):
    """`lower ≤ y ≤ upper` in `euclidean` or `simplex` space. One number bounds every coordinate."""

    def __init__(self, lower: ArrayLike | Tensor, upper: ArrayLike | Tensor, space: str = "euclidean") -> None:
        self._describe(space, "box", **_bounds(lower, upper))


class Ball(Set):
    """`‖y − center‖ ≤ radius` in Euclidean space."""

    def __init__(self, center: ArrayLike | Tensor, radius: float) -> None:
        self._describe("euclidean", "ball", center=_listed("center", center), radius=_listed("radius", radius))


class Polytope(Set):
    """`Ay ≤ b`, `Cy = d` and `lower ≤ y ≤ upper`, which must leave a bounded set.

    In `simplex` space the coordinates are also at least 0 and sum to 1.
    """

    def __init__(
        self,
        A: ArrayLike | Tensor | None = None,
        b: ArrayLike | Tensor | None = None,
        C: ArrayLike | Tensor | None = None,
        d: ArrayLike | Tensor | None = None,
        lower: ArrayLike | Tensor | None = None,
        upper: ArrayLike | Tensor | None = None,
        space: str = "euclidean",
    ) -> None:
        given = {name: _listed(name, value) for name, value in zip("AbCd", (A, b, C, d), strict=True)}
        for name, value in given.items():
            if value is not None and np.size(value) and np.ndim(value) != 1 + name.isupper():
                expected = "a matrix" if name.isupper() else "a vector"
                raise ValueError(f"`{name}` expected {expected}, got shape {list(np.shape(value))}")
        fields = {name: value for name, value in given.items() if value is not None}
        self._describe(space, "polytope", **fields, **_bounds(lower, upper))


class Points(Set):
    """A list of allowed points `[count, *point]`, in any space."""

    def __init__(self, points: ArrayLike | Tensor, space: str = "euclidean") -> None:
        self._describe(space, "points", as_tensor(points))


class Image(Points):
    """The image of `domain` under `function`, which maps a batch of points, as the list of `count` values."""

    def __init__(
        self,
        function: Callable[[Tensor], ArrayLike | Tensor],
        domain: Set,
        space: str = "euclidean",
        count: int = 16_384,
        seed: int = 0,
    ) -> None:
        with torch.no_grad():
            super().__init__(function(domain.particles(count, seed)), space)


class Sampled(Points):
    """What `sampler(count)` can give, as the list of `count` draws under the PyTorch seed `seed`."""

    def __init__(
        self,
        sampler: Callable[[int], ArrayLike | Tensor],
        space: str = "euclidean",
        count: int = 16_384,
        seed: int = 0,
    ) -> None:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            super().__init__(sampler(count), space)


class Region(Set):
    """The polygons of GeoJSON: a file's path, a dictionary, or an object with a `__geo_interface__`.

    On the `sphere`, points are unit vectors and edges are straight in longitude and latitude.
    In `euclidean` space, points are (x, y) as the file has them.
    """

    def __init__(self, geojson: str | os.PathLike[str] | Mapping[str, Any] | Any, space: str = "sphere") -> None:
        if isinstance(geojson, str | os.PathLike):
            self._make("read", path=os.fspath(geojson), space=space)
        else:
            self._make("parse", text=json.dumps(_geometry(geojson), default=_plain), space=space)


def _geometry(geojson: Any) -> Any:
    """Without the features' properties, which need not be valid JSON."""
    geojson = getattr(geojson, "__geo_interface__", geojson)
    if not isinstance(geojson, Mapping):
        return geojson
    kept = {key: value for key, value in geojson.items() if key not in ("properties", "bbox")}
    return kept | ({"features": [_geometry(feature) for feature in kept["features"]]} if "features" in kept else {})


def _plain(value: Any) -> Any:
    return getattr(value, "__geo_interface__", None) or as_tensor(value).tolist()


def read(path: str | os.PathLike[str], space: str = "euclidean") -> Set:
    """The set in a file of GeoJSON, or of the JSON form of a box, a ball or a polytope."""
    found = Set()
    found._make("read", path=os.fspath(path), space=space)
    return found
