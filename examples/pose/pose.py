"""Learns the pose of a tetrahedron from its rotated points. Twelve rotations look the same, so it finds twelve.

python examples/pose/pose.py --out pose.png
python examples/pose/pose.py --device cuda --grid 1048576 --rows 4096 --steps 3000 --out pose.png
"""

import argparse
import itertools
import math

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import pattn

WIDTH = 64
# Turned so that the x axis, which the picture follows, is no axis of symmetry.
TURN = torch.linalg.matrix_exp(0.55 * torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 0]]))
CORNERS = torch.tensor([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) @ TURN / math.sqrt(3)
EDGES = torch.tensor(list(itertools.combinations(range(4), 2)))
ROTATIONS = pattn.sets.Whole("rotation")


def matrices(rotations: Tensor) -> Tensor:
    """The embedding of a rotation is its matrix."""
    return pattn.attention(torch.zeros_like(rotations[..., :1]), rotations[..., None, :], space="rotation")


def scan(rotations: Tensor) -> Tensor:
    """Three noisy points at each corner of the rotated object. Nothing tells the corners apart."""
    points = CORNERS.repeat(3, 1).to(rotations.device) @ matrices(rotations).mT
    return points + 0.02 * torch.randn_like(points)


def layers(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, WIDTH))


class Model(nn.Module):
    """A query from a set of points, and a key from each rotation. Neither is told of the symmetry."""

    def __init__(self) -> None:
        super().__init__()
        self.point, self.rotation = layers(3), layers(9)

    def query(self, points: Tensor) -> Tensor:
        return 4 * self.point(3 * points).mean(-2)

    def keys(self, rotations: Tensor) -> Tensor:
        return self.rotation(3 * matrices(rotations).flatten(1))


def train(model: Model, grid: Tensor, rows: int, steps: int) -> None:
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
    spacing = (6 * math.pi / len(grid)) ** (1 / 3)  # the radius of a ball with one particle's share of the volume
    for step in range(1, steps + 1):
        truth = ROTATIONS.sample(rows).to(grid.device)
        query, keys = model.query(scan(truth)), model.keys(grid)
        loss = pattn.fused_cross_entropy(query, keys, None, grid, truth, spacing / 2, space="rotation").mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % max(steps // 5, 1) == 0:
            print(f"step {step}: loss {loss.item():.2f}; knowing nothing scores {math.log(len(grid)):.2f}")


def answers(mass: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the probability of each peak, until they hold 99% of the mass."""
    found, left = [], mass.clone()
    while left.sum() > 0.01 and len(found) < 24:
        near = pattn.distance(grid[left.argmax()], grid, "rotation") < math.radians(45)
        found.append((pattn.frechet_mean((left * near).log(), grid, space="rotation"), left[near].sum()))
        left[near] = 0
    return torch.stack([mean for mean, _ in found]), torch.stack([chance for _, chance in found])


def misfit(rotations: Tensor, truth: Tensor) -> Tensor:
    """In degrees, how far the worst corner of the object in each pose is from a true corner."""
    corners, true = CORNERS @ matrices(rotations).mT, CORNERS @ matrices(truth).mT
    return pattn.nearest(corners, true, space="sphere")[0].amax((-2, -1)).rad2deg()


def place(rotations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The longitude and latitude that a rotation takes the x axis to, and its roll about that axis."""
    m = matrices(rotations)
    return m[:, 1, 0].atan2(m[:, 0, 0]), m[:, 2, 0].clamp(-1, 1).asin(), m[:, 2, 1].atan2(m[:, 2, 2])


def plot(points: Tensor, truth: Tensor, draws: Tensor, found: Tensor, chances: Tensor) -> Figure:
    figure = Figure((12, 7.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[4, 3], hspace=0.05)
    cells = top.add_gridspec(1, 3)
    seen, globe = top.add_subplot(cells[0]), top.add_subplot(cells[1:], projection="mollweide")
    seen.set(title="The points, seen from above", aspect="equal", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1))
    seen.scatter(*points[:, :2].T, c="black", s=14)
    seen.axis("off")
    colours = {"cmap": "hsv", "vmin": -180, "vmax": 180}
    east, north, roll = place(draws)
    dots = globe.scatter(east, north, c=roll.rad2deg(), s=6, alpha=0.5, **colours)
    globe.scatter(*place(truth[None])[:2], s=500, facecolors="none", edgecolors="black", label="the true pose")
    globe.set(title="Draws from its measure: where the x axis points", xticklabels=[], yticklabels=[])
    globe.legend(loc="upper center", bbox_to_anchor=(0.5, 0), markerscale=0.5, frameon=False)
    top.colorbar(dots, label="roll about that axis (°)", shrink=0.7, ticks=range(-180, 181, 90))
    bottom.suptitle("Its answers, with their probabilities: each puts the coloured corners on the points")
    panels = bottom.subplots(2, math.ceil(len(found) / 2), squeeze=False).flatten()
    for panel in panels:
        panel.axis("off")
    for panel, corners, chance in zip(panels, CORNERS @ matrices(found).mT, chances, strict=False):
        panel.set(title=f"{chance:.0%}", aspect="equal", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2))
        panel.plot(*corners[EDGES, :2].permute(2, 1, 0), color="silver", zorder=0)
        panel.scatter(*corners[:, :2].T, c=["C0", "C1", "C2", "C3"], s=130)
        panel.scatter(*points[:, :2].T, c="black", s=3)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--grid", type=int, default=4096, help="rotations to choose among")
    parser.add_argument("--rows", type=int, default=128, help="scans in a step")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", default="pose.png")
    options = parser.parse_args()
    torch.manual_seed(0)
    model, grid = Model().to(options.device), ROTATIONS.particles(options.grid).to(options.device)
    train(model, grid, options.rows, options.steps)

    with torch.no_grad():
        # Keys come from the rotations, so the model can answer on a finer grid than it learned on.
        fine = ROTATIONS.particles(max(options.grid, 100_000))
        truth = nn.functional.normalize(torch.tensor([0.85, 0.4, -0.25, 0.15]), dim=0)
        points = scan(truth)
        query, keys = model.cpu().query(points), model.keys(fine)
        draws = pattn.fused_sample(query, keys, None, fine, 3000, space="rotation")
        found, chances = answers(pattn.p_attention(keys @ query), fine)
    print(f"{len(found)} answers, with probabilities from {chances.min():.1%} to {chances.max():.1%}")
    print(f"each puts every corner within {misfit(found, truth).max():.1f}° of a true one")
    plot(points, truth, draws, found, chances).savefig(options.out, dpi=90)


if __name__ == "__main__":
    main()
