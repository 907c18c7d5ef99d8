"""Paper 1's model, as settings of the trainer. Expected values are worked out in NumPy from the model's file."""

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax

import pattn
from pattn import Regressor

PAPER = {"anchors": 24, "particles": 200, "width": 32, "depth": 1, "steps": 200, "batch_size": 128}
DISK = pattn.sets.Ball([0, 0], 1)


def turns(rows, seed=0):
    """Section B.3.1: a turn by a right angle, stretched, then the projection onto the disk."""
    x = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    y = 1.5 * x[:, ::-1] * [-1, 1]
    return x, y / np.maximum(np.linalg.norm(y, axis=1, keepdims=True), 1)


def fitted(**settings):
    return Regressor(within=DISK, **PAPER | settings).fit(*turns(600))


def stored(model, folder):
    model.save(folder / "model.safetensors")
    return {name.removeprefix("member.0."): value for name, value in load_file(folder / "model.safetensors").items()}


def outputs(model, tensors, x, activations):
    state = model.model_.inputs(torch.tensor(x))[0].numpy()
    for i, activation in enumerate(activations):
        state = activation(state @ tensors[f"hidden.{i}.weight"] + tensors[f"hidden.{i}.bias"])
    return state, tensors["keys"][:, 0] + state @ tensors["keys"][:, 1:].T


def relu(x):
    return np.maximum(x, 0)


def test_each_anchor_has_its_nearest_points():
    points = np.random.default_rng(1).uniform(-1, 1, (200, 2))
    model = Regressor(within=points, neighbours=5, **PAPER | {"steps": 20})
    with pytest.warns(UserWarning, match="outside the set"):
        masses, particles = model.fit(*turns(100)).measure([[0.1, 0.2]])
    groups = particles.reshape(24, 5, 2)
    assert np.array_equal(groups, points[cdist(groups[:, 0], points).argsort(1)[:, :5]])
    assert np.ptp(masses.reshape(24, 5), axis=1).max() == 0


@pytest.mark.parametrize("loss", [None, "wasserstein"])
def test_the_curve_is_the_papers_loss(loss):
    """Algorithm 1's squared error by default, and equation 11 on request."""
    x, y = turns(200, seed=1)
    model = Regressor(within=DISK, neighbours=3, loss=loss, **PAPER).fit(*turns(600), validation=(x, y))
    masses, particles = model.measure(x)
    labels = np.eye(24)[cdist(y, particles[::3]).argmin(1)]
    squared = ((labels - masses.reshape(-1, 24, 3).sum(2)) ** 2).sum(1)
    curve = [point["validation"] for point in model.model_.header["curve"]]
    assert min(curve) == pytest.approx(((masses * cdist(y, particles)).sum(1) if loss else squared).mean(), rel=1e-4)
    assert min(curve) < curve[0] / 2


def test_the_encoder_is_piecewise_linear_and_the_decoder_smooth(tmp_path):
    model, x = fitted(latent=2), turns(20, seed=1)[0]
    tensors = stored(model, tmp_path)
    assert tensors["hidden.1.weight"].shape == (32, 2)
    logits = outputs(model, tensors, x, [relu, lambda z: z, lambda z: z * expit(z)])[1]
    assert model.measure(x).masses == pytest.approx(softmax(logits, 1), abs=1e-5)


def test_only_the_last_layer_learns(tmp_path):
    short, long = (stored(fitted(training="last", steps=steps), tmp_path) for steps in (20, 200))
    assert np.array_equal(short["hidden.0.weight"], long["hidden.0.weight"])
    assert np.abs(long["keys"]).mean() > 2 * np.abs(short["keys"]).mean()


def test_ridge_regression_is_projected_onto_the_simplex(tmp_path):
    x, y = turns(600)
    model = Regressor(within=DISK, training="ridge", **PAPER).fit(x, y, validation=(x, y))
    tensors, (masses, anchors) = stored(model, tmp_path), model.measure(x)
    hidden, raw = outputs(model, tensors, x, [relu])
    # At a ridge solution, the features' products with the residuals are one positive multiple of the weights.
    slope = (np.eye(24)[cdist(y, anchors).argmin(1)] - raw).T @ np.c_[np.ones(600), hidden]
    penalty = (slope * tensors["keys"]).sum() / (tensors["keys"] ** 2).sum()
    assert penalty > 0 and slope == pytest.approx(penalty * tensors["keys"], abs=2e-3)
    # The projection lowers all outputs by one amount, and cuts them off at 0.
    assert masses == pytest.approx(relu(raw - (raw.max(1) - masses.max(1))[:, None]), abs=1e-5)


@pytest.mark.parametrize("settings", [{"neighbours": 2}, {"latent": 3, "members": 2}, {"training": "ridge"}])
def test_a_saved_or_exported_model_predicts_the_same(settings, tmp_path):
    model, x = fitted(readout="mean", **settings), torch.tensor(turns(20, seed=1)[0])
    model.save(tmp_path / "model.safetensors")
    loaded = pattn.load(tmp_path / "model.safetensors")
    assert torch.equal(loaded.predict(x), model.predict(x))
    assert torch.allclose(torch.export.export(loaded, (x,)).module()(x), model.predict(x), atol=1e-5)


def test_the_three_read_outs_of_remark_b2():
    x = np.random.default_rng(0).uniform(0, 1, (300, 1))
    angles = 6 * x + np.random.default_rng(1).normal(0, 1, x.shape)
    y = np.c_[np.cos(angles), np.sin(angles)]
    with pytest.warns(UserWarning, match="expectation can leave the set"):
        flat = Regressor(within=y, readout="expectation", **PAPER).fit(x, y)
    masses, particles = flat.measure(x)
    assert flat.predict(x) == pytest.approx(masses @ particles, abs=1e-6)
    assert flat.evaluate(x, y)["max_violation"] > 0.1
    assert np.array_equal(flat.predict(x, "mode"), particles[masses.argmax(1)])

    circle = Regressor("sphere:2", readout="mean", **PAPER).fit(x, y)
    (masses, particles), grid = circle.measure(x), np.linspace(0, 2 * np.pi, 20_000)

    def costs(points):
        return masses @ np.arccos(np.clip(particles @ points.T, -1, 1)) ** 2

    assert (costs(circle.predict(x)).diagonal() <= costs(np.c_[np.cos(grid), np.sin(grid)]).min(1) + 1e-6).all()
    with pytest.raises(RuntimeError, match="`expectation` is no point of `sphere:2`"):
        circle.predict(x, "expectation")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"latent": 2}, "set `anchors` too"),
        ({"anchors": 300, "particles": 200}, "`anchors` expected 1 to 200, got 300"),
        ({"anchors": 100}, "need 100 distinct points, got 50"),
        ({"anchors": 8, "training": "ridge", "loss": "wasserstein"}, "can only be brier_score"),
        ({"loss": "hinge"}, "energy_score"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**settings).fit(*turns(50))
