"""The CPU's other two ways through a batch: a row in each lane, and one long row shared among threads."""

import pytest
import torch
from samples import OPERATORS, SPACES, convert, evaluate, first, operator, reference
from torch.testing import assert_close

import pattn

ON_ROWS = [label for label, make in OPERATORS.items() if "x" not in make("sphere:3")]
ON_MEASURES = [label for label in ON_ROWS if "logits" in OPERATORS[label]("sphere:3")]
# These cost the square of a row's length.
LINEAR = [label for label in ON_ROWS if label not in ("energy_score", "medoid")]


def check(label, given):
    expected = reference(label, given)
    assert_close(evaluate(operator(label), given), expected, rtol=1e-8, atol=1e-9, equal_nan=True)
    single = evaluate(operator(label), convert(given, torch.Tensor.float))
    assert_close(single["result"], expected["result"], rtol=1e-5, atol=1e-5, check_dtype=False, equal_nan=True)
    assert_close(single, expected, rtol=2e-3, atol=2e-4, check_dtype=False, equal_nan=True)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("label", ON_ROWS)
def test_many_short_rows(label, space):
    for layout, count in [("shared", 7), ("own", 18), ("shared", 1), ("shared weights", 5)]:
        check(label, OPERATORS[label](space, batch=(37,), count=count, layout=layout))


@pytest.mark.parametrize("layout", ["shared", "own"])
@pytest.mark.parametrize("label", ON_MEASURES)
def test_rows_with_no_mass_spoil_no_neighbour(label, layout):
    given = OPERATORS[label]("sphere:3", batch=(21,), count=6, layout=layout)
    logits = given["logits"]
    logits[:, 1:].masked_fill_(torch.rand(21, 5) < 0.3, -torch.inf)
    logits[2], logits[9, 4], logits[20, 0] = -torch.inf, torch.nan, torch.inf
    check(label, given)
    leaves = convert(given, lambda tensor: tensor.clone().requires_grad_())
    first(operator(label)(**leaves)).square().sum().backward()
    assert all(leaf.grad.isfinite().all() for leaf in leaves.values() if isinstance(leaf, torch.Tensor))


@pytest.mark.parametrize("label", ["wasserstein", "wasserstein/2", "energy_score"])
def test_a_row_with_no_mass_may_have_any_target(label):
    given = convert(OPERATORS[label]("euclidean:3", batch=(9,), count=4), torch.Tensor.float)
    given["logits"][2] = -torch.inf
    expected = evaluate(operator(label), given)
    given["target"][2] = 1e20
    assert_close(evaluate(operator(label), given), expected, equal_nan=True)


@pytest.mark.parametrize("layout", ["shared", "shared weights"])
def test_a_mean_far_from_the_origin_keeps_its_gradient(layout):
    given = OPERATORS["frechet_mean"]("euclidean:3", batch=(9,), layout=layout)
    given = convert(given | {"particles": given["particles"] + 1e4}, lambda tensor: tensor.float().double())
    for name in ("frechet_mean", "attention"):
        single = convert(given, torch.Tensor.float)
        found = evaluate(
            lambda logits, name=name, rest=single: operator(name)(**rest | {"logits": logits}),
            {"logits": single["logits"]},
        )
        assert_close(found["logits"], reference(name, given)["logits"], rtol=1e-4, atol=1e-6, check_dtype=False)


def test_the_first_of_a_tie_wins_across_rows():
    logits, particles = torch.tensor([-torch.inf, 1, 2, 2, -torch.inf]).repeat(20, 1), torch.arange(5.0)[:, None]
    assert pattn.mode(logits, particles).flatten().tolist() == [2] * 20
    assert pattn.topk(logits, particles, 5)[0][..., 0].tolist() == [[2, 3, 1, 0, 4]] * 20
    assert pattn.nearest(torch.full((20, 1), 2.5), particles, 3)[1].tolist() == [[2, 3, 1]] * 20


@pytest.mark.parametrize("batch", [(3,), (21,)])
@pytest.mark.parametrize("label", ["brier_score", "cross_entropy/0"])
def test_equally_near_particles_share_a_label(label, batch):
    given = OPERATORS[label]("euclidean:3", batch=batch, count=6)
    given["particles"][4] = given["particles"][1]
    given["target"][2] = given["particles"][1] + 1e-3
    check(label, given)


@pytest.mark.parametrize("name", ["wasserstein", "mode", "nearest"])
def test_a_bad_particle_is_named_across_rows(name):
    given = OPERATORS[name]("sphere:3", batch=(40,), count=5, layout="own")
    given["particles"][[35, 37], [2, 0]] *= 2
    with pytest.raises(RuntimeError, match=r"`particles\[35, 2\]` expected length 1"):
        operator(name)(**given)


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("space", ["euclidean:2", "rotation"])
@pytest.mark.parametrize("label", LINEAR)
def test_few_long_rows(label, space):
    given = OPERATORS[label](space, batch=(3,), count=25_003)
    if "logits" in given:
        given["logits"][0, :9000], given["logits"][1, -1] = -torch.inf, torch.nan
    assert_close(evaluate(operator(label), given), reference(label, given), rtol=1e-8, atol=1e-9, equal_nan=True)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("index", [0, 12_000, 25_002])
def test_no_thread_waits_for_one_that_found_a_bad_particle(index):
    given = OPERATORS["wasserstein"]("sphere:3", batch=(2,), count=25_003)
    given["particles"][index] *= 2
    with pytest.raises(RuntimeError, match=rf"`particles\[{index}\]` expected length 1"):
        pattn.wasserstein(**given)
