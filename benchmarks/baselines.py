"""What people use today. Each baseline maps training and test features to predictions, and perhaps to samples.

All regress the target's embedding on standardised features, and project their answers onto the space.
"""

import copy
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from scipy.spatial.transform import Rotation
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from torch import Tensor, nn

import pattn

SAMPLES = 256
Result = tuple[Tensor, Tensor | None]


def embed(points: Tensor, space: str) -> Tensor:
    """`[n, coordinates]`."""
    return pattn.attention(points.new_zeros(len(points), 1), points.unsqueeze(1), space=space).flatten(1)


def project(embedded: Tensor, space: str) -> Tensor:
    """The nearest points of the space to `embedded [..., coordinates]`."""
    if space == "angles":
        return embedded[..., 1::2].atan2(embedded[..., ::2])
    matrix = embedded.unflatten(-1, (3, 3))
    if space == "spd_log":
        return torch.linalg.matrix_exp((matrix + matrix.mT) / 2)
    left, _, right = torch.linalg.svd(matrix.reshape(-1, 3, 3))
    left[..., 2] *= torch.linalg.det(left @ right).unsqueeze(1)
    quaternions = Rotation.from_matrix((left @ right).numpy()).as_quat(scalar_first=True)
    return torch.from_numpy(quaternions).reshape(*matrix.shape[:-2], 4)


def train(X: Tensor, y: Tensor, outputs: int, loss: Callable[[Tensor, Tensor], Tensor]) -> nn.Module:
    """A 2×128 network, stopped early on the last fifth of the rows."""
    network = nn.Sequential(
        nn.Linear(X.shape[1], 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, outputs)
    )
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3, fused=True)
    slowing = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=4)
    X, y, cut, best = X.float(), y.float(), len(X) * 4 // 5, (np.inf, 0, network)
    for epoch in range(150):
        for rows in torch.randperm(cut).split(128):
            optimiser.zero_grad()
            loss(network(X[rows]), y[rows]).backward()
            optimiser.step()
        held = loss(network(X[cut:]), y[cut:]).item()
        slowing.step(held)
        if held < best[0]:
            best = (held, epoch, copy.deepcopy(network))
        elif epoch - best[1] > 15:
            break
    return best[2].double().requires_grad_(False)


def network(X: Tensor, points: Tensor, test: Tensor, space: str, seed: int) -> Result:
    """Trained on the distance in the embedding, which suits the mean distance better than its square does."""
    y = embed(points, space)
    fitted = train(X, y - y.mean(0), y.shape[1], lambda out, y: (out - y).norm(dim=1).mean())
    return project(fitted(test) + y.mean(0), space), None


def mixture(X: Tensor, points: Tensor, test: Tensor, space: str, seed: int) -> Result:
    """A mixture density network of 10 diagonal Gaussians. It predicts the median of its projected samples."""
    y = embed(points, space)
    centre, width = y.mean(0), y.shape[1]

    def distribution(out: Tensor) -> torch.distributions.Distribution:
        out = out.unflatten(1, (10, 1 + 2 * width))
        deviations = nn.functional.softplus(out[..., 1 + width :]) + 0.01
        parts = torch.distributions.Normal(out[..., 1 : 1 + width], deviations, validate_args=False)
        shares = torch.distributions.Categorical(logits=out[..., 0], validate_args=False)
        return torch.distributions.MixtureSameFamily(shares, torch.distributions.Independent(parts, 1), False)

    fitted = train(X, y - centre, 10 * (1 + 2 * width), lambda out, y: -distribution(out).log_prob(y).mean())
    pieces = [distribution(out).sample([SAMPLES]).transpose(0, 1) for out in fitted(test).split(256)]
    samples = project(torch.cat(pieces) + centre, space)
    return pattn.frechet_median(samples.new_zeros(len(test), SAMPLES), samples, space=space), samples


def boosting(X: Tensor, points: Tensor, test: Tensor, space: str, seed: int) -> Result:
    """Gradient boosting of each coordinate's median."""
    trees = HistGradientBoostingRegressor("absolute_error", max_iter=400, early_stopping=True, random_state=seed)
    columns = [trees.fit(X.numpy(), y.numpy()).predict(test.numpy()) for y in embed(points, space).T]
    return project(torch.from_numpy(np.stack(columns, 1)), space), None


def forest(X: Tensor, points: Tensor, test: Tensor, space: str, seed: int) -> Result:
    """Extra trees whose leaves weight the training targets. The last fifth of the rows chooses the leaf size."""
    X, y, cut = X.numpy(), embed(points, space).numpy(), len(X) * 4 // 5

    def grow(trees: int, leaf: int, rows: slice) -> ExtraTreesRegressor:
        return ExtraTreesRegressor(trees, min_samples_leaf=leaf, n_jobs=-1, random_state=seed).fit(X[rows], y[rows])

    def error(leaf: int) -> float:
        return np.linalg.norm(grow(30, leaf, slice(cut)).predict(X[cut:]) - y[cut:], axis=1).mean()

    fitted = grow(200, min([2, 5, 10, 20, 40], key=error), slice(None))
    starts = np.cumsum([0] + [tree.tree_.node_count for tree in fitted.estimators_])

    def leaves(rows: np.ndarray) -> scipy.sparse.csr_array:
        cells = (fitted.apply(rows) + starts[:-1]).ravel()
        return scipy.sparse.csr_array(
            (np.ones(len(cells)), cells, np.arange(len(rows) + 1) * 200), (len(rows), starts[-1])
        )

    members = leaves(X)
    shares = (members / np.maximum(members.sum(0), 1)).T.tocsr()
    medians, samples = [], []
    for rows in test.split(512):
        logits = torch.from_numpy((leaves(rows.numpy()) @ shares).toarray()).log()
        medians.append(pattn.frechet_median(logits, points, space=space))
        samples.append(pattn.sample(logits, points, SAMPLES, space=space))
    return torch.cat(medians), torch.cat(samples)


BASELINES = {"network": network, "boosting": boosting, "forest": forest, "mixture": mixture}
