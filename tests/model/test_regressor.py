"""scikit-learn's conventions, and the inputs that people bring."""

import os
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tasks import BRIEF, QUICK, apart, forks, winds

from pattn import Regressor


def line(rows=300, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    return X, 3 * X[:, 0]


def test_it_nears_the_noise(vane):
    X, y = winds(500, seed=1)
    predictions = vane.predict(X)
    assert predictions.shape == (500,) and predictions.min() >= 0 and predictions.max() < 360
    assert apart(predictions, y).mean() < 1.5 * 5 * np.sqrt(2 / np.pi)
    assert vane.score(X, y) == pytest.approx(-apart(predictions, y).mean())


def test_it_says_how_it_read_each_column(vane):
    assert "read as numbers with some missing: speed" in vane.messages_
    assert "read as angles in deg with some missing: before" in vane.messages_
    assert "read as categories (3): site" in vane.messages_


def test_columns_are_matched_by_name(vane):
    X, _ = winds(20, seed=1)
    expected = vane.predict(X)
    assert np.array_equal(vane.predict(X[["site", "speed", "before"]].assign(other="x")), expected)
    assert np.array_equal(vane.predict(X.to_numpy()), expected)
    assert np.array_equal(vane.predict(X.astype({"site": "category"})), expected)
    assert vane.predict(X[:0]).shape == (0,)
    with pytest.raises(ValueError, match="lacks the column `speed`"):
        vane.predict(X.drop(columns="speed"))
    with pytest.raises(ValueError, match="expected 3 columns"):
        vane.predict(np.zeros((2, 4)))


def test_gaps_and_new_categories_widen_the_forecast(vane):
    X = pd.DataFrame({"speed": [0, 0, None], "before": 100.0, "site": ["coast", "moon", "coast"]})
    draws = vane.sample(X, 2000, seed=0)
    known, new_site, no_speed = apart(draws, 100).mean(1)
    assert known < 10 and 15 < new_site < 75 and known < no_speed < 40


def test_tensors_give_tensors_and_shapes_follow_the_targets():
    X = torch.randn(40, 2)
    y = torch.diag_embed(X.exp())
    model = Regressor("spd_log", **BRIEF).fit(X, y)
    assert model.predict(X).shape == (40, 2, 2) and torch.linalg.eigvalsh(model.predict(X)).min() > 0
    assert model.sample(X, 3).shape == (40, 3, 2, 2)
    assert isinstance(model.predict(X.tolist()), np.ndarray)


def test_scikit_learn_can_clone_search_and_pickle_it():
    X, y = line()
    model = Regressor(**BRIEF | {"steps": 60})
    assert is_regressor(model) and clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=2).min() > -0.3
    search = GridSearchCV(model, {"steps": [1, 60]}, cv=2).fit(X, y)
    assert search.best_params_ == {"steps": 60} and search.n_features_in_ == 2
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_the_seed_fixes_the_model(tmp_path):
    def contents(seed):
        Regressor("angles", "deg", seed=seed, **BRIEF).fit(*winds(200)).save(tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    first = contents(1)
    with torch.inference_mode():
        assert contents(1) == first
    assert contents(2) != first


def test_identifiers_and_constants_are_left_out():
    X, y = line()
    table = pd.DataFrame(
        {"x": X[:, 0], "row": range(300), "name": [f"n{i}" for i in range(300)], "same": 1, "no": None}
    )
    with pytest.warns(UserWarning, match="left out `(row|name)`: it looks like an identifier") as caught:
        model = Regressor(**BRIEF).fit(table, y)
    assert len(caught) == 2
    assert np.array_equal(model.predict(table[["x"]]), model.predict(table))
    forced = Regressor(force=["row"], ignore=["name"], **BRIEF).fit(table, y)
    assert "read as numbers: x, row" in forced.messages_


def test_with_no_usable_feature_it_predicts_the_median():
    y = np.random.default_rng(0).exponential(size=400)
    with pytest.warns(UserWarning, match="no feature is usable"):
        model = Regressor(**QUICK).fit(np.ones((400, 1)), y)
    assert model.predict(np.ones((2, 1))) == pytest.approx([np.median(y)] * 2, abs=0.1)


def test_heavy_tails_and_far_origins_cost_no_accuracy():
    X, y = line(600)
    wild = np.c_[np.exp(12 * X[:, 0]), 1e200 * X[:, 1]]
    wild[0, 1] = -1e300
    model = Regressor(**QUICK).fit(wild[:400], 5e9 + y[:400])
    assert np.abs(model.predict(wild[400:]) - 5e9 - y[400:]).mean() < 0.2


@pytest.mark.parametrize("by", ["target", "feature"])
def test_a_sorted_table_trains_as_well_as_a_shuffled_one(by):
    (X, y), test = forks(600), forks(600, seed=1)
    order = np.argsort(y[:, 1] if by == "target" else X[:, 0])
    shuffled, ordered = (Regressor(**QUICK).fit(X[rows], y[rows]) for rows in (slice(None), order))
    assert "validating on random rows" in ordered.messages_
    assert ordered.evaluate(*test)["energy_score"] < 1.03 * shuffled.evaluate(*test)["energy_score"]


@pytest.mark.parametrize("related", ["groups", "neighbours"])
def test_related_rows_do_not_leak_into_validation(related):
    """The features say nothing of the targets, but near copies of a row would make them seem to."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 10)
    patient = rng.permutation(patient) if related == "groups" else patient
    X, y = rng.normal(size=(60, 8))[patient], rng.normal(size=60)[patient] + rng.normal(0, 0.01, 600)
    model = Regressor(**QUICK).fit(X, y, groups=patient if related == "groups" else None)
    chance = np.abs(y[:, None] - y).mean() / 2
    assert np.mean([point["validation"] for point in model.model_.header["curve"][-2:]]) > 0.8 * chance


def test_validation_rows_calibrate_but_do_not_train():
    (X, y), (held_X, held_y) = line(), line(50, seed=1)
    model = Regressor(**BRIEF).fit(X, y, validation=(held_X, held_y + 100))
    assert model.measure(X).particles.max() < 10
    assert np.nanmax(model.region(X).radii, 1).min() > 10


def test_rows_with_no_target_are_skipped():
    X, y = line()
    with pytest.warns(UserWarning, match="skipped 2 rows"):
        skipping = Regressor(missing=-999, **BRIEF).fit(X, np.r_[np.nan, -999, y[2:]])
    assert np.array_equal(skipping.predict(X), Regressor(**BRIEF).fit(X[2:], y[2:]).predict(X))


def test_dates_give_the_time_of_day():
    times = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=400, freq="7h")})
    sun = 15.0 * times["time"].dt.hour
    model = Regressor("angles", "deg", dates=["time"], **QUICK).fit(times, sun)
    assert apart(model.predict(times), sun).mean() < 5


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"space": "angles"}, {}, "expected a unit"),
        ({"space": "cube"}, {}, "expected one of"),
        ({"steps": 0}, {}, "`steps` expected 1 to"),
        ({"steps": 1.5}, {}, "`steps` expected a whole number"),
        ({"particles": 10**9}, {}, "`particles` expected 8 to 65536"),
        ({"device": "cuda:99"}, {}, "GPUs here"),
        ({"angles": ["x7"]}, {}, "not a column"),
        ({"angles": [0]}, {}, "needs `unit`"),
        ({"learning_rate": 1e9}, {}, "diverged"),
        ({}, {"X": np.zeros(300)}, "reshape"),
        ({}, {"y": np.zeros(7)}, "300 rows, but `y` has 7"),
        ({}, {"X": np.eye(3), "y": np.ones(3)}, "at least 4 rows"),
        ({}, {"X": np.r_[line(299)[0], [[np.inf, 0]]]}, "`x0`, row 299: expected a finite number"),
        ({}, {"X": [[0.5]] * 299 + [["n.d."]]}, "row 299: expected a number, got 'n.d.'"),
        ({"space": "sphere"}, {"y": np.ones((300, 3))}, "row 0"),
    ],
)
def test_bad_input_names_its_cause(settings, change, message):
    data = dict(zip("Xy", line(), strict=True)) | change
    model = Regressor(**BRIEF | settings)
    with pytest.raises(ValueError, match=message):
        model.fit(**data)
    assert not hasattr(model, "model_")


def test_ctrl_c_stops_it_and_keeps_the_best_model():
    model = Regressor(**QUICK | {"steps": 10**9, "learning_rate": 1e-3})

    def interrupt():
        while not any("validating" in message for message in getattr(model, "messages_", [])):
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*line())
    assert model.model_.header["interrupted"] and np.isfinite(model.predict(line()[0])).all()
