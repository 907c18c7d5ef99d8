"""Each kernel against its plain formula, and both against finite differences."""

import random

import pytest
import torch
from samples import EVERY, FUSED, OPERATORS, SPACES, convert, evaluate, first, operator, points, reference, tensors
from torch.testing import assert_close

import pattn

pytestmark = pytest.mark.usefixtures("each_device")


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("label", OPERATORS)
def test_values_and_gradients(label, space):
    for layout in ["shared", "own weights"]:
        given = OPERATORS[label](space, layout=layout)
        expected = reference(label, given)
        assert_close(evaluate(operator(label), given), expected, rtol=1e-8, atol=1e-9)
        single = evaluate(operator(label), convert(given, torch.Tensor.float))
        assert first(single["result"]).dtype == torch.float32
        assert_close(single["result"], expected["result"], rtol=1e-5, atol=1e-5, check_dtype=False)
        assert_close(single, expected, rtol=2e-3, atol=2e-4, check_dtype=False)


@pytest.mark.parametrize("layout", ["shared", "shared weights", "own"])
@pytest.mark.parametrize("label", FUSED)
def test_fused_head(label, layout):
    given = FUSED[label]("sphere:3", batch=(3, 7), layout=layout)
    assert_close(evaluate(operator(label), given), reference(label, given), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("score", ["dot", "distance"])
@pytest.mark.parametrize("name", ["wasserstein", "energy_score", "attention"])
def test_many_tiles(name, score):
    """More rows × particles than one tile holds, and more pairs of particles than one panel does."""
    label = f"fused_{name}/{score}"
    given = FUSED[label]("euclidean:13" if name == "attention" else "euclidean:1", batch=(2001,), count=1101)
    assert_close(evaluate(operator(label), given), reference(label, given), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize(
    "space", ["euclidean:3", "sphere:3", "angles:2", "rotation", "spd:2", "spd_log:2", "simplex:3"]
)
@pytest.mark.parametrize("label", [label for label in OPERATORS if "pairs" not in label])
def test_gradcheck(label, space):
    given = OPERATORS[label](space, batch=(2,), count=4, layout="shared weights")
    names = list(tensors(given))

    def call(*values):
        torch.manual_seed(1)
        return first(operator(label)(**given | dict(zip(names, values, strict=True))))

    assert torch.autograd.gradcheck(call, [given[name].requires_grad_() for name in names])


def restride(tensor, rng):
    """The same values, transposed or sliced in memory."""
    if tensor.dim() >= 2 and rng.random() < 0.5:
        return tensor.mT.contiguous().mT
    return tensor.repeat_interleave(2, -1)[..., ::2]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("label", EVERY)
def test_random_shapes_strides_and_extremes(label, seed):
    rng = random.Random(f"{label} {seed}")
    torch.manual_seed(seed)
    batch, count = rng.choice([(), (0,), (1,), (2, 0), (2, 3), (21,)]), rng.choice([1, 3, 7, 16, 17, 33])
    layout = rng.choice(["shared", "own", "shared weights", "own weights"])
    given = EVERY[label](rng.choice(SPACES), batch=batch, count=count, layout=layout, spread=0.2)
    for name in {"logits", "bias"} & set(given):
        given[name] = given[name] * rng.choice([1, 10, 1e4]) + rng.choice([0, 1e4, -1e4])
        given[name][..., 1:].masked_fill_(torch.rand(given[name][..., 1:].shape) < 0.3, -torch.inf)
    expected = reference(label, given)
    found = evaluate(operator(label), convert(given, lambda tensor: restride(tensor, rng)))
    assert_close(found, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("label", [label for label in EVERY if label not in ("distance", "nearest")])
def test_half_precision_logits(label, dtype, each_device):
    given = convert(EVERY[label]("sphere:3"), torch.Tensor.float)
    low = {name: given[name].to(dtype) for name in ("logits", "query", "keys", "bias") if name in given}
    if not low:
        pytest.skip("takes no logits")
    found, expected = evaluate(operator(label), given | low), reference(label, given | low)
    assert first(found["result"]).dtype == torch.float32
    assert_close(found["result"], expected["result"], rtol=1e-5, atol=1e-5)
    if each_device != "cpu" and dtype == torch.bfloat16 and label.endswith("/dot"):
        # As in a bfloat16 linear layer, the terms of these gradients are rounded before they are summed.
        for name in ("query", "keys", "bias"):
            exact = expected.pop(name)
            assert_close(found.pop(name), exact, rtol=2e-2, atol=2**-8 * exact.abs().max().item())
    assert_close(found, expected, rtol=2e-2, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("k", [1, 7, 600])
@pytest.mark.parametrize("space", [*SPACES[:10], "spd_log:2", "sphere:40"])
def test_nearest_by_tree_and_by_product(space, k, dtype):
    queries, particles = points(space, 70, spread=3.0).to(dtype), points(space, 600, spread=1.0).to(dtype)
    if space.startswith("spd"):
        queries = points(space, 70, spread=1.0).to(dtype)
    particles[1::50] = particles[0]
    distances, indices = pattn.nearest(queries, particles, k, space)
    every = pattn.distance(queries[:, None], particles, space)
    assert_close(distances, every.sort().values[:, :k], rtol=1e-5, atol=1e-3 if k == 600 else 1e-6)
    assert_close(distances, every.gather(1, indices))
    assert all(len(set(row)) == k for row in indices.tolist())


@pytest.mark.parametrize("shapes", [((37, 1, 5), (1, 23, 1)), ((3, 700), (700,)), ((), (40,)), ((9, 1), (9, 21))])
def test_distance_broadcasts(shapes):
    given = {"a": points("sphere:3", *shapes[0]), "b": points("sphere:3", *shapes[1]), "space": "sphere"}
    assert_close(evaluate(pattn.distance, given), reference("distance", given))
