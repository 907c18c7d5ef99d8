"""Targets are read and written as users keep them, and predictions lie in the set as printed."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

X = np.random.default_rng(0).uniform(-1, 1, 200)
TURNS = Rotation.from_rotvec(np.outer(3.1 * X, [0.6, 0.0, 0.8]))
SHARES = np.exp(np.outer(X, [1, 0, -1])) / np.exp(np.outer(X, [1, 0, -1])).sum(1, keepdims=True)
COVARIANCES = np.stack([np.exp(X), 0.5 * X, np.exp(-X)], 1)


def table(values, names=None):
    values = np.reshape(values, (len(X), -1))
    return pd.DataFrame(values, columns=names or [f"y{i}" for i in range(values.shape[1])]).assign(x=X)


def options(frame, space):
    return f"--target {','.join(frame.columns[:-1])} --space {space}"


def close(a, b):
    return np.allclose(a, b, rtol=0, atol=1e-9)


def turn(a, b):
    return np.abs((a - b + 180) % 360 - 180)


def great_circle(a, b):
    (lon_a, lat_a), (lon_b, lat_b) = np.radians(a.T), np.radians(b.T)
    haversine = np.sin((lat_a - lat_b) / 2) ** 2 + np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_a - lon_b) / 2) ** 2
    return np.degrees(2 * np.arcsin(np.sqrt(haversine)))


def matrices(y):
    return y.reshape(-1, 3, 3)


def log_matrix(y):
    values, vectors = np.linalg.eigh(y[:, [0, 1, 1, 2]].reshape(-1, 2, 2))
    return (vectors * np.log(values)[:, None]) @ vectors.transpose(0, 2, 1)


# The space, the table, whether printed rows are in the set, and the distance in the user's unit.
FORMS = {
    "angles in two ranges": (
        "angles --unit deg",
        table(np.stack([(60 * X) % 360, (60 * X) % 360 - 180], 1)),
        lambda y: ((y >= [0, -180]) & (y < [360, 180])).all(),
        lambda a, b: np.hypot(*turn(a, b).T),
    ),
    "longitude and latitude": (
        "sphere --unit deg",
        table(np.stack([(60 * X) % 360 - 180, 80 * X], 1), ["lon", "lat"]),
        lambda y: (np.abs(y) <= [180, 90]).all(),
        great_circle,
    ),
    "rounded quaternions": (
        "rotation --unit deg",
        table(TURNS.as_quat(scalar_first=True).round(3)),
        lambda y: close(np.linalg.norm(y, axis=1), 1),
        lambda a, b: np.degrees((Rotation.from_quat(a) * Rotation.from_quat(b).inv()).magnitude()),
    ),
    "rotation matrices": (
        "rotation",
        table(TURNS.as_matrix().round(4)),
        lambda y: close(matrices(y) @ matrices(y).transpose(0, 2, 1), np.eye(3)),
        lambda a, b: (Rotation.from_matrix(matrices(a)) * Rotation.from_matrix(matrices(b)).inv()).magnitude(),
    ),
    "whole percentages": (
        "simplex",
        table((100 * SHARES).round()),
        lambda y: close(y.sum(1), 100) and (y >= 0).all(),
        lambda a, b: np.linalg.norm(a - 100 * b / b.sum(1, keepdims=True), axis=1),
    ),
    "upper triangles": (
        "spd_log",
        table(COVARIANCES),
        lambda y: ((y[:, 0] > 0) & (y[:, 0] * y[:, 2] > y[:, 1] ** 2)).all(),
        lambda a, b: np.linalg.norm(log_matrix(a) - log_matrix(b), axis=(1, 2)),
    ),
    "the Poincaré ball": (
        "hyperbolic",
        table(np.stack([0.8 * X, 0.5 * X**2], 1)),
        lambda y: (np.linalg.norm(y, axis=1) < 1).all(),
        lambda a, b: np.arccosh(1 + 2 * ((a - b) ** 2).sum(1) / (1 - (a**2).sum(1)) / (1 - (b**2).sum(1))),
    ),
    "a product": (
        "angles@2*euclidean@0.1 --unit deg",
        table(np.stack([(60 * X) % 360, 500_000 + 10 * X], 1)),
        lambda y: ((y[:, 0] >= 0) & (y[:, 0] < 360)).all(),
        lambda a, b: np.hypot(2 * np.radians(turn(a[:, 0], b[:, 0])), 0.1 * (a[:, 1] - b[:, 1])),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_fitted_predicted_scored_and_drawn(cli, form):
    space, frame, inside, distance = FORMS[form]
    truth = frame.iloc[:, :-1]
    cli.fit(frame, options(frame, space), steps=60)
    cli.write("far.csv", pd.DataFrame({"x": [*X, 1e9, -1e30, np.nan]}))
    printed = cli.predict("m.safetensors far.csv --samples 1")
    assert list(printed.columns) == [*truth.columns, *(f"{name}_sample1" for name in truth.columns)]
    assert len(printed) == len(X) + 3 and inside(printed.to_numpy().reshape(-1, truth.shape[1]))

    scores = json.loads(cli.succeeds("eval m.safetensors train.csv --json")[0])
    errors = distance(printed[truth.columns].to_numpy()[: len(X)], truth.to_numpy())
    assert scores["mean_distance"] == pytest.approx(errors.mean(), rel=2e-3)
    assert scores["mean_distance"] < scores["baseline_mean_distance"] / 2 and scores["max_violation"] < 1e-9

    cli.succeeds("report m.safetensors train.csv --out report.html")
    page = (cli.folder / "report.html").read_text()
    assert page.count("<svg") == 3 + 6 * (1 + space.count("*")) and "NaN" not in page


def spoilt(values, row):
    values = np.array(values)
    values[100] = row
    return table(values)


REFUSED = {
    "no unit": ("angles", table(X), "--unit"),
    "no unit for a place": ("sphere", table(np.stack([40 + X, X], 1)), "latitude", "--unit"),
    "degrees as radians": ("angles --unit rad", table(180 + 90 * X), "line 2", "degrees"),
    "a marker as an angle": ("angles --unit deg", spoilt(90 * X, 999), "line 102", "--missing 999"),
    "latitude beyond 90": ("sphere --unit deg", spoilt(np.stack([X, X], 1), [91, 0]), "line 102", "beyond 90"),
    "a long quaternion": ("rotation", spoilt(TURNS.as_quat(), [2, 0, 0, 0]), "line 102", "length 2"),
    "a reflection": ("rotation", spoilt(TURNS.as_matrix(), np.diag([1, 1, -1])), "line 102", "reflection"),
    "shares of 1.3": ("simplex", spoilt(SHARES, [0.5, 0.5, 0.3]), "line 102", "sum of 1.3"),
    "rank 1": ("spd", spoilt(COVARIANCES, [1, 1, 1]), "line 102", "positive definite"),
    "too few columns": ("rotation", table(SHARES), "4 columns", "got 3"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_targets_outside_the_space_name_the_row_and_the_cure(cli, fault):
    space, frame, *phrases = REFUSED[fault]
    cli.refuses(frame, options(frame, space), *phrases)


def test_predictions_are_listed_points_exactly(cli):
    allowed = pd.DataFrame({"lon": [10.5, -70.25, 179.5, 33.1], "lat": [53.5, -12.75, 0.5, 89.9]})
    cli.write("allowed.csv", allowed.set_axis(["Longitude", "Latitude"], axis=1))
    frame = table(np.stack([60 * X, 170 * X], 1), ["lat", "lon"])
    cli.fit(frame, options(frame, "sphere --unit deg --within allowed.csv"), steps=60)
    printed = set(cli.predict().itertuples(index=False, name=None))
    assert len(printed) > 1 and printed <= set(zip(allowed["lat"], allowed["lon"], strict=True))
    cli.fails("predict m.safetensors train.csv --readout mean", "mean")
