"""Constraint sets, against SciPy and formulas. Regions have a file of their own."""

import copy
import json
import math
import pickle

import numpy as np
import pytest
import torch
from samples import SPACES, points
from scipy import optimize, spatial, stats
from torch.testing import assert_close

import pattn
from pattn import sets


def printed(tensor):
    """The numbers that a reader of the shortest allowed decimals gets."""
    write = str if tensor.dtype == torch.float32 else "{:.12g}".format
    return np.array([float(write(x)) for x in tensor.numpy().flat]).reshape(tensor.shape)


def wild(rng, count, centre, size):
    """Points inside, near, and very far from a set."""
    return centre + size * rng.normal(size=(count, len(centre))) * 10.0 ** rng.choice([-2, 0, 1, 6, 25], (count, 1))


def random_polytope(rng):
    width = rng.integers(1, 9)
    size, scales = 10.0 ** rng.integers(-3, 4), 10.0 ** rng.uniform(-1, 1, width)
    centre = size * rng.normal(size=width) * rng.choice([0, 1, 100])
    A = np.vstack([rng.normal(size=(rng.integers(0, 20), width)), np.eye(width), -np.ones((1, width))]) / scales
    C = rng.normal(size=(rng.integers(0, width), width))
    return A, A @ centre + size * rng.uniform(0.1, 1, len(A)), C, C @ centre, centre, size


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(25))
def test_polytopes_hold_what_is_printed(seed, dtype):
    rng = np.random.default_rng(seed)
    A, b, C, d, centre, size = random_polytope(rng)
    polytope = sets.Polytope(A, b, C, d)
    queries = torch.tensor(wild(rng, 100, centre, size), dtype=dtype)
    found = torch.cat([polytope.project(queries), polytope.particles(50, seed, dtype)])
    assert found.dtype == dtype and polytope.contains(found).all()
    y = printed(found)
    assert (y @ A.T <= b).all()
    assert (abs(y @ C.T - d) <= (2e-7 if dtype == torch.float32 else 2e-11) * (abs(y) + size) @ abs(C).T).all()


@pytest.mark.parametrize("seed", range(25))
def test_the_projection_onto_a_polytope_is_nearest(seed):
    rng = np.random.default_rng(seed)
    A, b, C, d, centre, size = random_polytope(rng)
    polytope, queries = sets.Polytope(A, b, C, d), centre + 3 * size * rng.normal(size=(5, len(centre)))
    nearest = polytope.project(queries).numpy()
    assert_close(
        polytope.distance(queries).numpy(), np.linalg.norm(queries - nearest, axis=1), rtol=1e-6, atol=1e-6 * size
    )
    for x, y in zip((queries - centre) / size, (nearest - centre) / size, strict=True):
        # No point of the polytope lies beyond the plane through y that faces x.
        beyond = optimize.linprog(y - x, A, (b - A @ centre) / size, C, np.zeros(len(C)), bounds=(None, None))
        assert -beyond.fun <= (x - y) @ y + 1e-5


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("seed", range(10))
def test_boxes_and_balls_hold_what_is_printed(seed, dtype):
    rng = np.random.default_rng(seed)
    size = 10.0 ** rng.integers(-3, 4)
    centre, half = 50 * size * rng.normal(size=seed + 1), size * rng.uniform(0.1, 1, seed + 1)
    queries = torch.tensor(wild(rng, 200, centre, size), dtype=dtype)
    x, box, ball = queries.double().numpy(), sets.Box(centre - half, centre + half), sets.Ball(centre, size)
    y = printed(torch.cat([box.project(queries), box.particles(50, seed, dtype)]))
    assert ((centre - half <= y) & (y <= centre + half)).all()
    assert_close(box.distance(queries).numpy(), np.linalg.norm(x - x.clip(centre - half, centre + half), axis=1))
    y = printed(torch.cat([ball.project(queries), ball.particles(50, seed, dtype)]))
    assert (np.linalg.norm(y - centre, axis=1) <= size).all()
    assert_close(ball.distance(queries).numpy(), (np.linalg.norm(x - centre, axis=1) - size).clip(0))


def test_round_bounds_are_reached_exactly():
    assert sets.Box([0, 0], [1, 0.3]).project([[-1, 2], [2, 0.1]]).tolist() == [[0, 0.3], [1, 0.1]]
    assert sets.Box(0, 0.5, "simplex:3").project([2.0, 0.5, -1.0]).tolist() == pytest.approx([0.5, 0.5, 0], abs=1e-15)


def test_a_portfolio_with_caps_for_each_sector():
    sectors = np.kron(np.eye(6), np.ones(10))
    weights = sets.Polytope(sectors, [0.2] * 6, upper=0.05, space="simplex")
    y = printed(torch.cat([weights.particles(200, dtype=torch.float64), weights.project(torch.eye(60).double())]))
    assert (y >= 0).all() and (y <= 0.05).all() and (y @ sectors.T <= 0.2).all()
    assert abs(y.sum(1) - 1).max() < 1e-11
    assert abs(y[:200].mean(0) - 1 / 60).max() < 0.006


def test_equalities_in_disguise():
    segment = sets.Polytope([[1, 1], [-1, -1]], [1, -1], lower=0)
    assert_close(segment.project([2.0, 2.0]), torch.tensor([0.5, 0.5], dtype=torch.float64))
    assert segment.particles(50)[:, 0].sort().values.diff().max() < 0.06
    point = sets.Box(0, 0.25, "simplex:4")
    assert_close(point.particles(3), torch.full((3, 4), 0.25))
    assert_close(sets.Polytope(lower=[0, 0], upper=[0, 0]).project([1.0, 1.0]), torch.zeros(2, dtype=torch.float64))


def test_a_needle_is_covered_from_end_to_end():
    needle = sets.Polytope([[1, -1], [-1, 1]], [1e-3, 1e-3], lower=0, upper=[1e3, math.inf])
    assert stats.kstest(needle.particles(200, dtype=torch.float64)[:, 0], stats.uniform(0, 1e3).cdf).statistic < 0.05


EVEN = {
    "circle": lambda: sets.Whole("angles:1"),
    "torus": lambda: sets.Whole("angles:2"),
    "sphere": lambda: sets.Whole("sphere:3"),
    "rotations": lambda: sets.Whole("rotation"),
    "shares": lambda: sets.Whole("simplex:3"),
    "product": lambda: sets.Whole("sphere:3*angles:1"),
    "box": lambda: sets.Box([0, 0, 0], [1, 1, 1]),
    "disc": lambda: sets.Ball([0, 0], 1),
    "ball": lambda: sets.Ball([0, 0, 0], 1),
    "triangle": lambda: sets.Polytope([[1, 1]], [1], lower=0),
    "list": lambda: sets.Points(torch.rand(20_000, 2)),
}


@pytest.mark.parametrize("name", EVEN)
def test_particles_are_seeded_and_cover_better_than_random_points(name):
    allowed = EVEN[name]()
    particles, probes = allowed.particles(1000, seed=1), allowed.sample(20_000)
    assert particles.equal(allowed.particles(1000, seed=1)) and not particles.equal(allowed.particles(1000, seed=2))
    assert allowed.contains(particles).all() and allowed.contains(probes).all()
    even, random = (pattn.nearest(probes, chosen, 1, allowed.space)[0] for chosen in (particles, allowed.sample(1000)))
    assert even.mean() < 0.95 * random.mean() and even.max() < 0.9 * random.max()


@pytest.mark.parametrize("draw", ["particles", "sample"])
@pytest.mark.parametrize(
    ("allowed", "measure", "law"),
    [
        (sets.Whole("sphere:3"), lambda y: y[:, 0], stats.uniform(-1, 2)),
        (sets.Whole("sphere:9"), lambda y: y[:, 8] ** 2, stats.beta(0.5, 4)),
        (sets.Whole("rotation"), lambda y: y[:, 0] ** 2, stats.beta(0.5, 1.5)),
        (sets.Whole("simplex:6"), lambda y: y[:, 3], stats.beta(1, 5)),
        (sets.Whole("angles:300"), lambda y: y[:, 299], stats.uniform(-math.pi, 2 * math.pi)),
        (sets.Ball([0] * 7, 1), lambda y: y.norm(dim=1) ** 7, stats.uniform()),
        (sets.Box(0, 1, "simplex:3"), lambda y: y[:, 0], stats.beta(1, 2)),
    ],
)
def test_points_are_uniform(allowed, measure, law, draw):
    assert stats.kstest(measure(getattr(allowed, draw)(4000)), law.cdf).statistic < 0.04


@pytest.mark.parametrize("space", SPACES)
def test_lists_in_every_space(space):
    listed, queries = points(space, 40), points(space, 3, 5)
    allowed = sets.Points(torch.cat([listed, listed[:5]]), space)
    every = pattn.distance(queries.unsqueeze(2), listed, space)
    assert_close(allowed.distance(queries), every.amin(2))
    assert_close(allowed.project(queries), listed[every.argmin(2)], rtol=1e-14, atol=1e-14)
    assert allowed.contains(listed).all() and allowed.contains(listed.float()).all()
    assert not allowed.contains(queries).any()
    assert len(allowed.particles(100)) == 40 and len(allowed.particles(10).unique(dim=0)) == 10


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("space", SPACES)
def test_whole_spaces(space, dtype):
    whole, inside = sets.Whole(space), points(space, 30).to(dtype)
    assert whole.is_convex and whole.contains(inside).all()
    assert_close(whole.project(inside), inside)
    entered = torch.tensor(printed(whole.project(3 * torch.randn_like(inside))))
    assert pattn.distance(entered, inside.double(), space).isfinite().all()


def test_distances_from_whole_spaces():
    assert sets.Whole("sphere:3").distance([[0, 3, 4], [0, 0, 0], [math.nan, 0, 0]]).tolist() == [4, 1, math.inf]
    assert sets.Whole("simplex:2").distance([1, 1]) == pytest.approx(math.sqrt(0.5))
    assert sets.Whole("spd:2").distance([[0, 2], [2, 0]]) == pytest.approx(2)
    assert not sets.Whole("hyperbolic:2").contains([1.5, 0])


def test_the_image_of_a_map_or_a_sampler():
    def rose(t):
        return torch.cos(5 * t) * torch.cat([t.cos(), t.sin()], 1)

    image = sets.Image(rose, sets.Box([0], [math.pi]))
    curve = rose(torch.linspace(0, math.pi, 100_000)[:, None])
    assert image.distance(curve[::100]).max() < 1e-3
    assert spatial.KDTree(curve).query(image.particles(300))[0].max() < 1e-4
    assert spatial.KDTree(image.particles(300)).query(curve)[0].max() < 0.04
    state = torch.get_rng_state()
    first, second = (sets.Sampled(lambda count: rose(math.pi * torch.rand(count, 1))) for _ in range(2))
    assert first.particles(9).equal(second.particles(9)) and torch.get_rng_state().equal(state)


@pytest.mark.parametrize("name", EVEN)
def test_sets_pickle_and_copy(name):
    allowed = EVEN[name]()
    for other in (pickle.loads(pickle.dumps(allowed)), copy.deepcopy(allowed)):
        assert type(other) is type(allowed) and other.particles(20).equal(allowed.particles(20))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files(tmp_path, encoding):
    for description, nearest in [
        ({"type": "box", "lower": 0, "upper": [1, 2]}, [1, 2]),
        ({"type": "ball", "center": [0, 0], "radius": 2.5}, [1.5, 2]),
        ({"type": "polytope", "A": [[1, 1]], "b": [3], "lower": [0, 0], "upper": [None, 9]}, [1, 2]),
    ]:
        (tmp_path / "set.json").write_text(json.dumps(description, indent=1), encoding, newline="\r\n")
        assert sets.read(tmp_path / "set.json").project([3, 4]).tolist() == pytest.approx(nearest)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sets.Box([0, 2], [1, 1]), r"empty: `lower\[1\]` is 2"),
        (lambda: sets.Box([0, 0], [1, math.inf]), "unbounded: coordinate 1"),
        (lambda: sets.Box([0, 0], [1, 1, 1]), "`upper` expected 2 numbers, got 3"),
        (lambda: sets.Box([0], [math.nan]), "`upper` expected finite numbers"),
        (lambda: sets.Box(0, 1), "expected a space with its size"),
        (lambda: sets.Box([0], [1], "angles"), "expected the space `euclidean` or `simplex`"),
        (lambda: sets.Box(0, 0.3, "simplex:3"), "empty"),
        (lambda: sets.Ball([0], -1), "`radius` expected a positive number"),
        (lambda: sets.Polytope([[1, 1]], [-1], lower=0), "empty"),
        (lambda: sets.Polytope(C=[[1, 1], [2, 2]], d=[1, 3], lower=0), "empty"),
        (lambda: sets.Polytope([[0, 0]], [-1], lower=0, upper=1), "empty"),
        (lambda: sets.Polytope([[1, -1]], [1], lower=0), "unbounded: coordinate . has no upper limit"),
        (lambda: sets.Polytope([[1, 0], [-1, 0]], [1, 1]), "unbounded: coordinate 1"),
        (lambda: sets.Polytope(C=[[1, 1]], d=[1]), "unbounded"),
        (lambda: sets.Polytope([[1, 1]], [1, 2]), "`b` expected 1 numbers"),
        (lambda: sets.Polytope([1, 1], [1]), "`A` expected a matrix"),
        (lambda: sets.Points(torch.zeros(0, 2)), "empty"),
        (lambda: sets.Points([[1, 0], [2, 0]], "sphere"), r"`points\[1\]` expected length 1"),
        (lambda: sets.Whole("euclidean:2").particles(5), "expected a bounded set"),
        (lambda: sets.Whole("sphere:3").particles(10**12), "`count` expected 1 to"),
        (lambda: sets.Whole("sphere:3").distance(torch.zeros(4, 2)), r"expected a shape that ends in \[3\]"),
        (lambda: sets.Ball([1e6, 0], 1e-3).project(torch.zeros(2)), "too thin .* use float64"),
    ],
)
def test_bad_sets_name_the_cause(make, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        make()
