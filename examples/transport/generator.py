"""From a distribution and a wanted error to a ReLU network whose gradient generates it (Lu and Lu, Theorem 2.1)."""

import argparse

import torch
from matplotlib.figure import Figure
from shapes import spiral
from torch import Tensor

import pattn

# Stands for the distribution itself. Its own distance from that is part of every error measured here.
REFERENCE = 8000


def generate(network: torch.nn.Module, noise: Tensor) -> Tensor:
    noise = noise.clone().requires_grad_()
    return torch.autograd.grad(network(noise).sum(), noise)[0]


def draw(transport: pattn.Transport, generated: Tensor, path: str) -> None:
    figure = Figure(figsize=(10, 5), layout="constrained")
    source, target = figure.subplots(1, 2)
    axis = torch.linspace(-3, 3, 700)
    cells = transport.assign(torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1))
    radii, colours = transport.points.norm(dim=1), {"cmap": "turbo", "vmin": 0, "vmax": 2.2}
    edges = (cells != cells.roll(1, 0)) | (cells != cells.roll(1, 1))
    source.imshow(radii[cells].masked_fill(edges, torch.nan), extent=(-3, 3, -3, 3), origin="lower", **colours)
    source.set_title(f"{len(radii)} cells of equal mass under normal noise")
    target.scatter(*spiral(REFERENCE).T, s=2, color="lightgrey")
    target.scatter(*generated.T, s=12, c=generated.norm(dim=1), **colours)
    target.set(title="Where the gradient sends them, over the target", aspect="equal")
    figure.savefig(path, dpi=110)


def main(error: float, out: str) -> None:
    # Half of the work is Theorem D.1: a large enough sample is near the distribution.
    for count in (2**power for power in range(3, 13)):
        points = spiral(count)
        sampling = pattn.wasserstein_distance(points, spiral(REFERENCE)).item()
        print(f"{count:5} points: W1 {sampling:.3f}")
        if sampling < 0.75 * error:
            break
    else:
        raise SystemExit(f"{error} is too small to measure with {REFERENCE} reference points")

    # The other half is Proposition 4.1: a network's gradient pushes noise onto that sample. Misplaced mass
    # travels at most the diameter, which bounds its share of the error.
    transport = pattn.Transport(points).fit(tolerance=min(0.25 * error / torch.pdist(points).max().item(), 0.05))
    network = transport.network()
    print(f"map: {transport.error_:.2%} of the mass misplaced; network: {len(network) // 2} ReLU layers")

    generated = torch.cat([generate(network, noise) for noise in torch.randn(20_000, 2).split(1000)])
    distinct, counts = generated.unique(dim=0, return_counts=True)
    measured = pattn.wasserstein_distance(distinct, spiral(REFERENCE), counts.float()).item()
    print(f"generated: W1 {measured:.3f}, wanted {error}")
    draw(transport, distinct, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--error", type=float, default=0.15, help="the W1 distance to reach")
    parser.add_argument("--out", default="cells.png", help="where to draw the cells")
    torch.manual_seed(0)
    main(**vars(parser.parse_args()))
