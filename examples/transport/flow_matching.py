"""Does pairing noise with data by the transport map straighten a flow-matching model?

Straightness is E‖(x₁ − x₀) − v(xₜ, t)‖² along the model's own paths, which is 0 for straight lines at constant speed.
A straight flow needs few Euler steps, so the table also gives W₂ to fresh data after 1, 2, 4 and 64 of them.
"""

import argparse
from collections.abc import Callable

import torch
from shapes import spiral
from torch import Tensor, nn

import pattn

EULER_STEPS = [1, 2, 4, 64]


def train(pair: Callable[[Tensor], Tensor], steps: int) -> nn.Module:
    model = nn.Sequential(nn.Linear(3, 96), nn.SiLU(), nn.Linear(96, 96), nn.SiLU(), nn.Linear(96, 2))
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=steps)
    for _ in range(steps):
        noise, time = torch.randn(256, 2), torch.rand(256, 1)
        data = pair(noise)
        loss = (model(torch.cat([noise.lerp(data, time), time], 1)) - (data - noise)).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model.requires_grad_(False)


def flow(model: nn.Module, x: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """The ends of the paths from `x`, and the velocities on the way."""
    velocities = []
    for step in range(steps):
        velocities.append(model(torch.cat([x, torch.full((len(x), 1), step / steps)], 1)))
        x = x + velocities[-1] / steps
    return x, torch.stack(velocities)


def measure(model: nn.Module, noise: Tensor, fresh: Tensor) -> list[float]:
    paths = [flow(model, noise, steps) for steps in EULER_STEPS]
    straightness = paths[-1][1].var(0, correction=0).sum(1).mean()
    return [straightness.item(), *(pattn.wasserstein_distance(ends, fresh, p=2).item() for ends, _ in paths)]


def trial(steps: int) -> list[list[float]]:
    data, noise, fresh = spiral(2048), torch.randn(2000, 2), spiral(2000)
    transport = pattn.Transport(data).fit()
    pairings = [lambda x: data[torch.randint(len(data), (len(x),))], lambda x: data[transport.assign(x)]]
    return [measure(train(pair, steps), noise, fresh) for pair in pairings]


def main(steps: int, trials: int) -> None:
    results = torch.tensor([trial(steps) for _ in range(trials)])
    print(f"{'pairing':12}{'straightness':>16}" + "".join(f"{f'W2 in {count}':>16}" for count in EULER_STEPS))
    for name, rows in zip(["independent", "transport"], results.unbind(1), strict=True):
        print(f"{name:12}" + "".join(f"{x.mean():8.3f} ± {x.std(correction=int(trials > 1)):.3f}" for x in rows.T))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000, help="training steps for each model")
    parser.add_argument("--trials", type=int, default=3, help="repeats, for the mean and the standard deviation")
    torch.manual_seed(0)
    main(**vars(parser.parse_args()))
