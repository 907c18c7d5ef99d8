"""Samples, answers and regions, on tasks whose distributions are known."""

import numpy as np
import pytest
import torch
from tasks import BRIEF, QUICK, apart, forks, winds

from pattn import Regressor


@pytest.fixture(scope="module")
def fork():
    return Regressor(**QUICK | {"steps": 2000, "members": 4, "particles": 1024}).fit(*forks(20_000))


def test_two_likely_answers_are_both_given(fork):
    x = np.linspace(-0.8, 0.8, 9)[:, None]
    points, probabilities = fork.answers(x, 3)
    assert np.abs(points[:, :2] - (x[:, None] + [[2, 0], [-2, 0]])).max() < 0.12
    assert np.abs(probabilities - [0.7, 0.3, 0]).max() < 0.07
    assert np.isnan(points[probabilities == 0]).all()


def test_one_likely_answer_is_not_split(vane):
    X, _ = winds(200, seed=1)
    points, probabilities = vane.answers(X, 2)
    assert (probabilities[:, 0] > 0.95).mean() > 0.95
    assert np.median(apart(points[:, 0], vane.predict(X))) < 0.5


def test_two_answers_give_two_patches_with_nothing_between(fork):
    x = np.zeros((3, 1))
    region = fork.region(x, 0.9)
    assert region.contains([[2, 0], [0, 0], [-2, 0]]).tolist() == [True, False, True]
    # The smallest region has radii of 0.23 and 0.19. One ball over both answers would need 2.
    radii = [radius for _, radius in region.patches(0)]
    assert len(radii) == 2 and radii == pytest.approx([0.23, 0.19], abs=0.05)


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_regions_cover_as_asked(fork, coverage):
    X, y = forks(2000, seed=1)
    region = fork.region(X, coverage)
    inside = (np.linalg.norm(region.centres - y[:, None], axis=2) <= region.radii).any(1)
    assert np.array_equal(region.contains(y), inside)
    assert fork.evaluate(X, y, coverage)["coverage"] == pytest.approx(inside.mean())
    assert inside.mean() == pytest.approx(coverage, abs=0.03 if coverage == 0.9 else 0.05)


def test_regions_widen_with_the_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 1, (2000, 1))
    radii = Regressor(**QUICK).fit(x, x[:, 0] * rng.normal(size=2000)).region([[0.2], [0.9]]).radii
    assert radii[:, 0] == pytest.approx([1.645 * 0.2, 1.645 * 0.9], rel=0.3)


def test_scores_agree_with_the_measure(fork):
    X, y = forks(50, seed=2)
    (masses, particles), scores = fork.measure(X), fork.evaluate(X, y)
    to_target = np.linalg.norm(particles - y[:, None], axis=2)
    between = np.linalg.norm(particles - particles[:, None], axis=2)
    assert masses.sum(1) == pytest.approx(1)
    assert scores["energy_score"] == pytest.approx(
        (masses * (to_target - masses @ between / 2)).sum(1).mean(), rel=1e-5
    )
    assert scores["mean_distance"] == pytest.approx(np.linalg.norm(fork.predict(X) - y, axis=1).mean())
    assert fork.predict(X, "mean") == pytest.approx(masses @ particles, abs=1e-5)
    assert scores["energy_score"] < scores["baseline_energy_score"]


def test_samples_follow_the_measure_and_the_seed(fork):
    masses, particles = fork.measure([[0.5]])
    draws = fork.sample([[0.5]], 20_000, seed=3)[0]
    assert (draws[:, 0] > 0).mean() == pytest.approx(masses[0, particles[:, 0] > 0].sum(), abs=0.015)
    assert np.array_equal(fork.sample([[0.5]], 20_000, seed=3)[0], draws)
    torch.manual_seed(5)
    first = fork.sample([[0.5]], 10)
    assert not np.array_equal(fork.sample([[0.5]], 10), first)
    torch.manual_seed(5)
    assert np.array_equal(fork.sample([[0.5]], 10), first)


def test_a_coverage_that_the_rows_cannot_support_is_refused():
    X, y = forks(20)
    model = Regressor(**BRIEF | {"members": 4}).fit(X, y)
    with pytest.raises(RuntimeError, match="calibrated on 20 rows, which support a coverage of at most 0.9523"):
        model.region(X, 0.99)
    with pytest.raises(RuntimeError, match="between 0 and 1, got 90"):
        model.region(X, 90)
