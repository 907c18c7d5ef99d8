"""Learns a direction that is either x or x + 90°, where a plain network would answer the wrong x + 45°."""

import torch

import pattn

torch.manual_seed(0)
particles = torch.linspace(-torch.pi, torch.pi, 73)[:-1, None]  # every 5° of the circle
network = torch.nn.Sequential(torch.nn.Linear(2, 64), torch.nn.GELU(), torch.nn.Linear(64, len(particles)))
optimiser = torch.optim.Adam(network.parameters(), 0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1000)


def logits(x: torch.Tensor) -> torch.Tensor:
    return network(torch.cat([x.cos(), x.sin()], -1))


for _ in range(1000):
    x = 2 * torch.pi * torch.rand(256, 1)
    target = x + (torch.rand(256, 1) < 0.3) * torch.pi / 2
    scores = logits(x)
    # A little cross-entropy sharpens the peaks sooner than the energy score alone.
    loss = pattn.energy_score(scores, particles, target, space="angles").mean()
    loss = loss + 0.2 * pattn.cross_entropy(scores, particles, target, 0.0, space="angles").mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()

scores = logits(torch.zeros(1))
median = pattn.frechet_median(scores, particles, space="angles").rad2deg().item()
turned = pattn.p_attention(scores)[particles[:, 0] > torch.pi / 4].sum().item()
print(f"at x = 0°: median {median:.0f}°, chance of the other answer {turned:.2f}")
