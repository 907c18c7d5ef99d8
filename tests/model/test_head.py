"""`pattn.nn.PAttention`."""

import io

import pytest
import torch
from torch.nn.functional import normalize

import pattn
from pattn.nn import PAttention


def sphere(**options):
    return PAttention(5, pattn.sets.Whole("sphere:3"), count=100, **options)


@pytest.mark.parametrize("keys", ["network", "free", "both"])
def test_it_learns_a_direction(keys):
    head = PAttention(3, pattn.sets.Whole("sphere:3"), count=256, keys=keys, draws=128)
    optimiser = torch.optim.Adam(head.parameters(), 0.02)
    for x in normalize(torch.randn(120, 64, 3), dim=2):
        optimiser.zero_grad()
        head(x, x.roll(1, 1)).backward()
        optimiser.step()
    assert pattn.distance(head.predict(x), x.roll(1, 1), "sphere").mean() < 0.15


@pytest.mark.parametrize(("loss", "more"), [("wasserstein", ()), ("brier_score", ()), ("cross_entropy", (0.3,))])
def test_its_loss_is_the_operator_on_its_logits(loss, more):
    head, x, y = sphere(loss=loss, bandwidth=0.3), torch.randn(2, 7, 5), normalize(torch.randn(2, 7, 3), dim=2)
    expected = getattr(pattn, loss)(head(x), head.readout.particles, y, *more, space="sphere")
    torch.testing.assert_close(head.loss(x, y, "none"), expected, atol=1e-4, rtol=1e-4)


def test_a_listed_set_is_never_left():
    listed = torch.randn(30, 2)
    head = PAttention(5, pattn.sets.Points(listed))
    x = 100 * torch.randn(50, 5)
    for points in (head.predict(x), head.predict(x, "mode"), head.sample(x, 3).flatten(0, 1)):
        assert (points[:, None] == listed).all(2).any(1).all()
    with pytest.raises(RuntimeError, match="could leave the set"):
        head.predict(x, "mean")


def test_half_precision_leaves_the_particles_whole():
    head, x, y = sphere(), torch.randn(7, 5), normalize(torch.randn(7, 3))
    particles, expected = head.readout.particles.clone(), head.loss(x, y)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(head.loss(x, y), expected, atol=0.05, rtol=0)
    head = head.bfloat16()
    assert torch.equal(head.readout.particles, particles)
    torch.testing.assert_close(head.predict(x.bfloat16()).norm(dim=1), torch.ones(7))


def test_float64_particles_far_from_the_origin_keep_their_digits():
    particles = 5e9 + torch.rand(50, 2, dtype=torch.float64)
    head, x = PAttention(5, particles), torch.randn(7, 5)
    assert ((head.predict(x) - 5e9 - 0.5).abs() < 0.5).all() and 0 < head.loss(x, particles[:7]) < 1


def test_it_is_saved_and_scripted():
    head, other, x, y = sphere(), sphere(), torch.randn(7, 5), normalize(torch.randn(7, 3))
    other.load_state_dict(head.state_dict())
    assert torch.equal(other.predict(x), head.predict(x))
    if hasattr(torch.jit, "script"):
        file = io.BytesIO()
        torch.jit.save(torch.jit.script(head), file)
        scripted = torch.jit.load(io.BytesIO(file.getvalue()))
        torch.testing.assert_close(scripted.predict(x), head.predict(x))
        torch.testing.assert_close(scripted(x, y), head(x, y))
