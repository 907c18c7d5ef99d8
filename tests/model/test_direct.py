"""The direct estimate, on data with so little noise that the particles' spacing would be the error."""

import numpy as np
import pytest
import torch
from samples import points
from scipy.spatial.transform import Rotation
from tasks import QUICK

import pattn
from pattn import Regressor

SETTINGS = QUICK | {"steps": 300, "particles": 128}
X = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (1500, 3)))


def targets(space):
    if space == "rotation":
        return torch.from_numpy(Rotation.from_rotvec(1.5 * X.numpy()).as_quat(scalar_first=True))
    if space == "spd":
        return torch.linalg.matrix_exp(X[:, [[0, 1], [1, 2]]])
    return {"angles": 3 * X, "simplex:4": X[:, [0, 1, 2, 2]].softmax(1)}.get(space, 1e6 + X)


@pytest.mark.parametrize("space", ["euclidean", "angles", "simplex:4", "rotation", "spd", "euclidean:1@9*euclidean:2"])
def test_predictions_are_finer_than_the_particles_and_export(space, tmp_path):
    y = targets(space)
    Regressor(space, "rad", **SETTINGS).fit(X[:1300], y[:1300]).save(tmp_path / "model.safetensors")
    model, x, y = pattn.load(tmp_path / "model.safetensors"), X[1300:], y[1300:]
    assert model.distance(model.predict(x), y).mean() < model.distance(model.predict(x, "median"), y).mean() / 2
    assert model.distance(torch.export.export(model, (x,)).module()(x), model.predict(x)).median() < 1e-4


def test_a_jump_is_not_smoothed_over():
    y = X[:, :2] + 10 * (X[:, 2:] > 0)
    x = torch.stack([torch.zeros(2001), torch.zeros(2001), torch.linspace(-0.2, 0.2, 2001)], 1).double()
    model = Regressor(**SETTINGS).fit(X, y)
    sided, median_sided = (((model.predict(x, readout) - 5).abs() > 3).all(1) for readout in ("auto", "median"))
    assert model.model_.header["pull"] and median_sided.sum() > 1990 and sided[median_sided].all()


@pytest.mark.filterwarnings("ignore:.*lie outside")
def test_an_exported_model_asks_its_set():
    ring = pattn.sets.Points(points("sphere:2", 500, spread=9))
    model = Regressor(within=ring, **SETTINGS).fit(X, torch.nn.functional.normalize(X[:, :2])).model_
    exported = torch.export.export(model, (X[:50],)).module()(X[:50])
    assert ring.contains(exported).all() and (exported == model.predict(X[:50])).all(1).sum() >= 48
