"""Inputs that break libraries of this kind, on the kernels and on the formulas that serve other devices."""

import math

import pytest
import torch
from samples import DEVICES, OPERATORS, SPACES, convert, evaluate, first, operator, points
from torch.testing import assert_close

import pattn

DTYPES = [torch.float32, torch.float64]
ON_MEASURES = [label for label, make in OPERATORS.items() if {"logits", "particles"} <= set(make("sphere:3"))]


@pytest.fixture(params=["kernel", "formula", "cuda"])
def ops(request):
    if request.param == "cuda" and "cuda" not in DEVICES:
        pytest.skip("no GPU")
    with torch.device("cuda" if request.param == "cuda" else "cpu"):
        yield torch.ops.pattn_reference if request.param == "formula" else torch.ops.pattn


def test_curved_mean(ops):
    particles = torch.stack([torch.diag(torch.tensor([math.e**2, 1])), torch.eye(2)])
    assert_close(ops.frechet_mean(torch.zeros(2), particles, space="spd"), torch.diag(torch.tensor([math.e, 1])))


def test_mean_across_the_cut(ops):
    particles = torch.tensor([[350.0], [10.0]]).deg2rad()
    assert_close(ops.frechet_mean(torch.zeros(2), particles, space="angles"), torch.zeros(1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_mean_of_the_poles(ops, dtype):
    poles = torch.tensor([[0, 0, 1], [0, 0, -1]], dtype=dtype)
    means = ops.frechet_mean(torch.zeros(3, 2), poles, space="sphere")
    assert_close(means[:, 2], torch.zeros(3, dtype=dtype))
    assert_close(means.norm(dim=-1), torch.ones(3, dtype=dtype))
    assert ops.frechet_mean(torch.zeros(2), poles, space="sphere").equal(means[2])


@pytest.mark.parametrize(("dtype", "angle"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_tiny_angles(ops, dtype, angle):
    a, b = torch.tensor([[1, 0, 0, 0], [math.cos(angle), math.sin(angle), 0, 0]], dtype=dtype)
    assert ops.distance(a, b, "sphere").item() == pytest.approx(angle, rel=1e-6)
    assert ops.distance(a, b, "rotation").item() == pytest.approx(2 * angle, rel=1e-6)


@pytest.mark.parametrize(("space", "a", "b"), [("rotation", [1, 0, 0, 0], [0, 1, 0, 0]), ("sphere", [0, 1], [0, -1])])
def test_half_turns(ops, space, a, b):
    found = evaluate(ops.distance, {"a": torch.tensor(a).float(), "b": torch.tensor(b).float(), "space": space})
    assert found["result"].item() == pytest.approx(math.pi)
    assert found["a"].isfinite().all() and found["b"].isfinite().all()


def test_double_cover(ops):
    q = torch.tensor([0.5, -0.5, 0.5, 0.5])
    assert ops.distance(q, -q, "rotation") == 0
    for centre in (ops.frechet_mean, ops.frechet_median):
        assert_close(centre(torch.zeros(2), torch.stack([-q, q]), space="rotation"), q)


@pytest.mark.parametrize("space", SPACES)
def test_a_target_on_a_particle_adds_nothing(ops, space):
    particles = points(space, 2)
    given = {"logits": torch.zeros(2).double(), "particles": particles, "target": particles[0], "space": space}
    found = evaluate(ops.wasserstein, given)
    apart = evaluate(ops.distance, {"a": particles[0], "b": particles[1], "space": space})
    assert_close([found["result"], found["target"]], [apart["result"] / 2, apart["a"] / 2])
    assert_close(found["particles"], torch.stack([0 * apart["b"], apart["b"] / 2]))
    for loss in (ops.energy_score, lambda **given: ops.cross_entropy(bandwidth=0.5, **given)):
        assert all(value.isfinite().all() for value in evaluate(loss, given).values())


@pytest.mark.parametrize("space", ["spd", "spd_log"])
def test_repeated_eigenvalues(ops, space):
    identity = torch.eye(3).double()
    found = evaluate(ops.distance, {"a": identity, "b": math.e * identity, "space": space})
    assert_close([found["a"], found["b"]], [-identity / math.sqrt(3), identity / math.e / math.sqrt(3)])
    logits, particles = torch.zeros(2).double(), identity.repeat(2, 1, 1).requires_grad_()
    assert torch.autograd.gradcheck(lambda particles: ops.frechet_mean(logits, particles, space=space), particles)


OUTSIDE = [
    ("spd:2", [[1, 1], [1, 1]], "expected positive definite, .*; regularise"),
    ("spd_log:2", [[2, 1], [0, 2]], "expected a symmetric matrix, .*; symmetrise"),
    ("sphere:2", [2, 0], "expected length 1, got length 2.0000; divide"),
    ("simplex:2", [0.6, 0.7], "expected shares that sum to 1, got a sum of 1.3000; divide"),
    ("hyperbolic:2", [1, 0], "expected "),
    ("euclidean:2", [0, math.nan], "expected finite numbers, got NaN"),
]


@pytest.mark.parametrize(("space", "point", "message"), OUTSIDE)
@pytest.mark.parametrize("label", ON_MEASURES)
def test_not_in_the_space(label, space, point, message):
    given = OPERATORS[label](space, layout="own")
    given["particles"][3, 17] = torch.tensor(point)
    with pytest.raises(RuntimeError, match=f"^{label.split('/')[0]}: `particles\\[3, 17\\]` {message}"):
        operator(label)(**given)
    for device in DEVICES:
        found = first(operator(label, torch.ops.pattn_reference)(**convert(given, lambda x, to=device: x.to(to))))
        assert found[3].isnan().all() and found[[0, 1, 2, 4]].isfinite().all()


@pytest.mark.parametrize("space", ["sphere:3", "rotation", "simplex:4", "spd:3"])
def test_rounded_points_are_accepted(ops, space):
    exact = points(space, 50)
    assert ops.distance(exact.round(decimals=3), exact, space).max() < 5e-3


def test_far_from_the_origin(ops):
    particles = torch.tensor([[0.0, 0.0], [3.0, 4.0], [-6.0, 8.0]]) + torch.tensor([500_000.0, 5_400_000.0])
    logits, target = torch.zeros(8, 3), particles[0].expand(8, 2)
    assert_close(ops.wasserstein(logits, particles, target), torch.full((8,), 5.0))
    assert_close(ops.energy_score(logits, particles, target), torch.full((8,), 5 - (15 + math.sqrt(97)) / 9))
    assert (ops.frechet_mean(logits, particles) - target).tolist() == [[-1, 4]] * 8
    found = ops.fused_cross_entropy(target, particles, None, particles, target, 0.0, score="distance")
    assert_close(found, torch.full((8,), math.log(1 + math.exp(-5) + math.exp(-10))))
    for width in (2, 20):
        cloud = torch.randint(1000, (400, width)).float().unique(dim=0) + 5e6
        assert ops.nearest(cloud, cloud)[1].flatten().tolist() == list(range(len(cloud)))


@pytest.mark.parametrize("label", [label for label in ON_MEASURES if "pairs" not in label and label != "sample"])
def test_masks_and_extreme_logits(ops, label):
    given = OPERATORS[label]("sphere:3")
    masked = given | {"particles": torch.cat([given["particles"], points("sphere:3", 6)])}
    shift = torch.tensor([[1e4], [-1e4], [0], [-torch.inf], [0]])
    masked["logits"] = torch.nn.functional.pad(given["logits"] + shift, (0, 6), value=-torch.inf)
    found, expected = evaluate(operator(label, ops), masked), evaluate(operator(label, ops), given)
    alive = [0, 1, 2, 4]
    assert first(found["result"])[3].isnan().all()
    assert_close(first(found["result"])[alive], first(expected["result"])[alive])
    assert_close(found["logits"][alive, :19], expected["logits"][alive])
    assert not found["logits"][:, 19:].any() and not found["particles"][19:].any()
    assert found["particles"].isfinite().all()


def test_bias(ops):
    particles, bias = torch.tensor([[0.0], [1.0]]), torch.tensor([0, math.log(3)])
    found = ops.fused_cross_entropy(torch.zeros(4), torch.ones(2, 4), bias, particles, particles[0], 0.0)
    assert found.item() == pytest.approx(math.log(4))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_long_sums(dtype):
    count = 3_000_000
    logits, particles = torch.zeros(count, dtype=dtype), torch.full((count, 1), 0.1)
    assert pattn.wasserstein(logits, particles, torch.zeros(1)).item() == pytest.approx(0.1, rel=2e-6)
    assert pattn.attention(logits, particles).item() == pytest.approx(0.1, rel=2e-6)
    particle, rows = torch.ones(1, 1, requires_grad=True), 1_000_000
    (0.1 * pattn.wasserstein(logits[:rows, None], particle, torch.zeros(rows, 1))).sum().backward()
    assert particle.grad.item() == pytest.approx(0.1 * rows, rel=5e-6)


def test_more_than_two_to_the_31_logits():
    rows, count = 2**15 + 1, 2**16
    query, keys = torch.linspace(-1, 1, rows)[:, None], torch.linspace(-1, 1, count)[:, None]
    found = pattn.fused_attention(query, keys, None, keys)
    assert_close(found[-3:], (query[-3:] @ keys.T).double().softmax(-1).float() @ keys)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": torch.ones(19, 3)}, r"`weights\[0\]` expected a sum of 1, got 3.0000; divide"),
        ({"weights": torch.ones(8, 3)}, r"`weights` expected shape \[19, 3\], got \[8, 3\]"),
        ({"particles": torch.ones(4, 19, 3, 3)}, r"`particles` expected shape \[19, 3, 3\] or \[5, 19, 3, 3\], got"),
        ({"target": torch.ones(3)}, r"`target` expected shape \[5, 3\], got \[3\]"),
        ({"space": "ball"}, "`space` expected one of euclidean, simplex, .*, got `ball`"),
        ({"space": "rotation"}, "`particles` expected 4 coordinates for `rotation:4`, got 3"),
        ({"p": 0.5}, "`p` expected a finite number of at least 1, got 0.5"),
    ],
)
def test_messages(change, message):
    with pytest.raises(RuntimeError, match="^wasserstein: " + message):
        pattn.wasserstein(**OPERATORS["wasserstein"]("sphere:3", layout="shared weights") | change)


def test_very_wide_points_are_read_in_pieces():
    logits, particles = torch.randn(2, 19), torch.randn(19, 4097)
    assert torch.allclose(pattn.attention(logits, particles), logits.softmax(1) @ particles, atol=1e-5)
    particles[17, 5] = torch.nan
    with pytest.raises(RuntimeError, match=r"particles\[17\]"):
        pattn.attention(logits, particles)


@pytest.mark.parametrize("operator", [pattn.attention, pattn.frechet_mean])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_wide_expectations_ignore_masked_particles_and_keep_their_digits(operator, offset):
    logits, particles = torch.randn(9, 20), torch.rand(20, 12).round() + offset
    logits[:, 8:], particles[8:] = -torch.inf, offset or 1e9
    found = operator(logits, particles)
    assert torch.allclose(found.double(), logits.double().softmax(1) @ particles.double(), rtol=4e-8, atol=3e-7)
    assert found.min() >= offset
