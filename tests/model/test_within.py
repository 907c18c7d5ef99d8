"""Everything that a model gives lies in its set, in every space."""

import numpy as np
import pytest
import shapely
import torch
from scipy.spatial.transform import Rotation
from scipy.special import softmax
from tasks import BRIEF, QUICK

from pattn import Regressor, sets

X = np.random.default_rng(0).normal(size=(300, 3))
FAR = np.r_[X[:40], 1e6 * X[:10], np.full((1, 3), np.nan)]


def outputs(model):
    """All the points that it gives for usual and for absurd rows."""
    several = [model.sample(FAR, 5), model.answers(FAR).points, model.region(FAR).centres]
    points = [model.predict(FAR), model.measure(FAR).particles, *(np.concatenate(each) for each in several)]
    assert not np.isnan(points[0]).any()
    points = np.concatenate(points)
    return points[~np.isnan(points.reshape(len(points), -1)[:, 0])]


def is_unit(y):
    return np.abs(np.linalg.norm(y, axis=1) - 1) < 1e-12


def is_definite(y):
    return np.linalg.eigvalsh(y).min(1) > 0


COVARIANCES = np.einsum("ni,nj->nij", X[:, :2], X[:, :2]) + np.exp(X[:, 2])[:, None, None] * np.eye(2)
TURNS = Rotation.from_rotvec(X)
SPACES = {
    "simplex": ("simplex", None, softmax(X, 1), lambda y: (y >= 0).all(1) & (np.abs(y.sum(1) - 1) < 1e-12)),
    "percent": ("simplex", None, 100 * softmax(X, 1), lambda y: np.abs(y.sum(1) - 100) < 1e-10),
    "sphere": ("sphere", None, X / np.linalg.norm(X, axis=1, keepdims=True), is_unit),
    "place": ("sphere", "deg", np.tanh(X[:, :2]) * [80, 170], lambda y: (np.abs(y) <= [90, 180]).all(1)),
    "torus": ("angles", "rad", X[:, :2] % (2 * np.pi), lambda y: ((y >= 0) & (y < 2 * np.pi)).all(1)),
    "quaternion": ("rotation", None, TURNS.as_quat(scalar_first=True), is_unit),
    "matrix": ("rotation", None, TURNS.as_matrix(), lambda y: np.abs(y @ y.mT - np.eye(3)) < 1e-12),
    "spd": ("spd", None, COVARIANCES, is_definite),
    "triangle": ("spd_log", None, COVARIANCES[:, [0, 0, 1], [0, 1, 1]], lambda y: is_definite(y[:, [[0, 1], [1, 2]]])),
    "hyperbolic": ("hyperbolic", None, 0.7 * np.tanh(X[:, :2]), lambda y: np.linalg.norm(y, axis=1) < 1),
    "wind": ("angles:1*euclidean", "deg", np.c_[50 * X[:, 0] % 360, 1e3 * np.exp(X[:, 1])], lambda y: y >= 0),
}


@pytest.mark.parametrize("name", SPACES)
def test_every_space_is_learned_and_kept(name):
    space, unit, y, is_inside = SPACES[name]
    model = Regressor(space, unit, **QUICK | {"steps": 80, "members": 1, "particles": 256}).fit(X[:200], y[:200])
    scores = model.evaluate(X[200:], y[200:])
    assert scores["mean_distance"] < 0.5 * scores["baseline_mean_distance"] and scores["max_violation"] < 1e-12
    assert is_inside(outputs(model)).all()
    as_module = model.model_(torch.from_numpy(X[200:]))
    assert model.model_.distance(as_module, model.predict(X[200:])).median() < 1e-3 * scores["mean_distance"]
    assert is_inside(as_module.numpy()).all()


def test_factors_are_scaled_from_the_data_unless_told():
    y = X[:, :2] * [1000, 0.01]

    def scales(space):
        factors = Regressor(space, **BRIEF).fit(X, y).model_.space.split("*")
        return [float(factor.partition("@")[2]) for factor in factors]

    apart = 2 / np.sqrt(np.pi)  # the mean distance between two standard normal numbers
    assert scales("euclidean:1*euclidean:1") == pytest.approx([1e-3 / apart, 100 / apart], rel=0.2)
    assert scales("euclidean:1@7*euclidean:1") == pytest.approx([7, 100 / apart], rel=0.2)


def test_a_region_with_a_hole_is_never_left():
    """The targets ring the hole whatever the features, so their median lies in it."""
    ring = shapely.Point(0, 0).buffer(2).difference(shapely.Point(0, 0).buffer(1))
    angle = np.random.default_rng(1).uniform(0, 2 * np.pi, 300)
    y = np.c_[np.cos(angle), np.sin(angle)] * (1.5 + 0.4 * X[:, :1])
    outside = int((~shapely.covers(ring, shapely.points(y))).sum())
    with pytest.warns(UserWarning, match=f"{outside} of 300 targets lie outside"):
        model = Regressor(within=sets.Region(ring, "euclidean"), **BRIEF).fit(X, y)
    assert shapely.covers(ring, shapely.points(outputs(model))).all()
    assert shapely.covers(ring, shapely.points(model.model_(torch.from_numpy(FAR)).numpy())).all()
    with pytest.raises(RuntimeError, match="`mean` could leave the set"):
        model.predict(X, "mean")
    with pytest.raises(ValueError, match="`median` could leave the set"):
        model.set_params(readout="median").fit(X, y)


@pytest.mark.filterwarnings("ignore:.*lie outside")
def test_a_polytope_holds_portfolios_to_their_caps():
    capped = sets.Polytope(A=[[1, 1, 0]], b=[0.5], space="simplex")
    points = outputs(Regressor("simplex", within=capped, **BRIEF).fit(X, softmax(X, 1)))
    assert (points[:, :2].sum(1) <= 0.5).all() and (points >= 0).all()


@pytest.mark.filterwarnings("ignore:.*lie outside")
def test_listed_targets_come_back_exactly():
    points = outputs(Regressor("angles", "deg", within=[0, 90, 180, 270], **BRIEF).fit(X, 90 * X[:, 0] % 360))
    assert set(points) == {0, 90, 180, 270}
