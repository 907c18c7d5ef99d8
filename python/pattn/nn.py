"""Modules for use with your own networks."""

import torch
from torch import Tensor, nn

from . import fused, ops
from ._arrays import as_tensor
from ._readout import Readout
from .sets import Set, Whole

__all__ = ["PAttention"]

_LOSSES = ("energy_score", "cross_entropy", "wasserstein", "brier_score")


class PAttention(nn.Module):
    """A head whose output is a measure on particles, in place of a final `nn.Linear` and its loss.

    >>> import pattn
    >>> head = PAttention(16, pattn.sets.Whole("sphere:3"))
    >>> features, target = torch.randn(8, 16), torch.eye(3)[[0, 1, 2, 0, 1, 2, 0, 1]]
    >>> head.loss(features, target).backward()
    >>> head.predict(features).norm(dim=1).allclose(torch.ones(8))
    True

    Args:
        in_features: The size of the encoder's output.
        particles: A set to take `count` even points from and to predict in, or the points `[N, *point]`.
        space: The space of points given as a tensor. A set knows its own.
        count: How many particles to take from a set.
        loss: `energy_score`, `cross_entropy`, `wasserstein` or `brier_score`.
        bandwidth: That of the labels of `cross_entropy`.
        keys: `network` makes a particle's key from its position, so that near particles learn together. With `free`,
            each has a key of its own, and `both` adds the two.
        latent: The size of a query and of a key.
        draws: In training mode, the loss looks at this many random particles. `None` is all of them.
    """

    embedded: Tensor

    def __init__(
        self,
        in_features: int,
        particles: Set | Tensor,
        space: str | None = None,
        *,
        count: int = 2048,
        loss: str = "energy_score",
        bandwidth: float = 0.0,
        keys: str = "network",
        latent: int = 32,
        draws: int | None = 512,
    ) -> None:
        super().__init__()
        if loss not in _LOSSES:
            raise ValueError(f"`loss` expected one of {', '.join(_LOSSES)}, got {loss!r}")
        if keys not in ("network", "free", "both"):
            raise ValueError(f"`keys` expected network, free or both, got {keys!r}")
        if draws is not None and draws < 2:
            raise ValueError(f"`draws` expected at least 2, got {draws}")
        if isinstance(particles, Set):
            self.readout = Readout(particles.particles(count), *particles._store())
        else:
            given = as_tensor(particles).detach().clone()
            self.readout = Readout(given, *Whole._around(given, space or "euclidean")._store())
        self.space, self.objective, self.bandwidth = self.readout.space, loss, float(bandwidth)
        points = self.readout.particles.double()
        self.draws = min(draws or len(points), len(points))
        embedded = ops.attention(points.new_zeros(len(points), 1), points.unsqueeze(1), None, self.space).flatten(1)
        embedded = embedded - embedded.mean(0)
        self.spread = float(embedded.norm(dim=1).mean()) or 1.0
        embedded = embedded * (embedded.shape[1] ** 0.5 / self.spread)
        self.register_buffer("embedded", embedded.to(torch.get_default_dtype()))
        self.query = nn.Linear(in_features, latent, device=points.device)
        self.network = None if keys == "free" else _Keys(embedded.shape[1], latent).to(points.device)
        self.free = (
            None if keys == "network" else nn.Parameter(0.05 * torch.randn(len(points), 1 + latent).to(points.device))
        )

    def extra_repr(self) -> str:
        return f"{len(self.embedded)} particles in {self.space}, loss={self.objective}"

    def _head(self, features: Tensor, drawn: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """The query, the keys and the bias that the fused operators take."""
        query = 3 * self.query(features)
        both = query.new_zeros(())
        if self.network is not None:
            both = both + self.network(self.embedded if drawn is None else self.embedded[drawn])
        free = self.free
        if free is not None:
            both = both + (free if drawn is None else free[drawn])
        both = both.to(query.dtype)
        return query, 3 * both[:, 1:], both[:, 0]

    def forward(self, features: Tensor, target: Tensor | None = None) -> Tensor:
        """The logits `[..., N]` of `features [..., in_features]`, or with a `target` the `loss`.

        Wrappers such as `DistributedDataParallel` need the loss to come from this call.
        """
        if target is not None:
            return self.loss(features, target, "mean")
        query, keys, bias = self._head(features, None)
        if query.element_size() < 4:
            query, keys = query.float(), keys.float()
        distances = torch.cdist(query.reshape(-1, keys.shape[1]), keys)
        return bias - distances.reshape(list(query.shape[:-1]) + [len(keys)])

    @torch.jit.export
    def loss(self, features: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
        """The loss for `target [..., *point]`, without storing the logits. `reduction` is mean, sum or none."""
        if reduction not in ["mean", "sum", "none"]:
            raise ValueError(f"`reduction` expected mean, sum or none, got {reduction}")
        points, space = self.readout.particles, self.space
        drawn: Tensor | None = None
        if self.training and self.draws < len(points):
            drawn = torch.randperm(len(points), device=points.device)[: self.draws]
            points = points[drawn]
        (query, keys, bias), target = self._head(features, drawn), target.to(points.dtype)
        if self.objective == "wasserstein":
            losses = fused.fused_wasserstein(query, keys, bias, points, target, None, space, 1.0, "distance")
        elif self.objective == "brier_score":
            losses = fused.fused_brier_score(query, keys, bias, points, target, space, "distance")
        else:
            losses = fused.fused_cross_entropy(
                query, keys, bias, points, target, self.bandwidth, None, space, "distance"
            )
        if self.objective == "energy_score":
            # A little cross-entropy clears away stray mass, which the energy score barely sees.
            energy = fused.fused_energy_score(query, keys, bias, points, target, None, space, None, "distance")
            losses = energy + 0.05 * self.spread * losses
        return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()

    @torch.jit.export
    def predict(self, features: Tensor, readout: str = "auto") -> Tensor:
        """`[..., *point]`, always in the set. `readout` is auto, median, mean, medoid or mode."""
        points: Tensor = self.readout(self.forward(features, None), readout)
        return points

    @torch.jit.export
    def sample(self, features: Tensor, count: int = 1) -> Tensor:
        """`[..., count, *point]`; follows `torch.manual_seed`."""
        query, keys, bias = self._head(features, None)
        return fused.fused_sample(query, keys, bias, self.readout.particles, count, None, self.space, "distance")

    @torch.jit.export
    def measure(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The masses `[..., N]` and the particles `[N, *point]`."""
        return ops.p_attention(self.forward(features, None)), self.readout.particles


class _Keys(nn.Module):
    """From a particle's embedding to its bias and its key."""

    def __init__(self, inputs: int, latent: int, width: int = 64) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(inputs, width), nn.Linear(width, width)
        self.out, self.linear = nn.Linear(width, 1 + latent), nn.Linear(inputs, 1 + latent, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        state = nn.functional.silu(self.first(x))
        both: Tensor = self.out(state + nn.functional.silu(self.second(state))) + self.linear(x)
        return both
