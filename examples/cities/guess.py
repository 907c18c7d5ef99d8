"""Guesses where on Earth a place is from its name, and never answers in the sea.

python examples/cities/guess.py Springfield Kuroyama --out map.png

With no names it asks for them, and redraws the map after each.
"""

import argparse
import csv
import zlib
from pathlib import Path

import torch
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from torch import Tensor, nn

import pattn

BUCKETS, WIDTH, BATCH = 1 << 16, 64, 256


def read(file: str) -> tuple[list[dict[str, str]], Tensor]:
    """The rows of a file, and their places as unit vectors."""
    with Path(__file__).with_name(file).open(encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines))
    north, east = torch.tensor([[float(row["latitude"]), float(row["longitude"])] for row in rows]).deg2rad().T
    return rows, torch.stack([north.cos() * east.cos(), north.cos() * east.sin(), north.sin()], 1)


def degrees(places: Tensor) -> tuple[Tensor, Tensor]:
    """Latitudes and longitudes."""
    return places[..., 2].asin().rad2deg(), places[..., 1].atan2(places[..., 0]).rad2deg()


def grams(names: list[str]) -> Tensor:
    """Each name's runs of 1 to 5 characters, hashed, and padded with 0."""
    rows = []
    for name in names:
        text = f"<{name.lower()[:30]}>"
        runs = [text[start : start + size] for size in range(1, 6) for start in range(len(text) - size + 1)]
        rows.append(torch.tensor([1 + zlib.crc32(run.encode()) % (BUCKETS - 1) for run in runs]))
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


class Encoder(nn.Module):
    """Sums the vectors of a name's runs. Training drops some, so that no name is known by one rare run."""

    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.Parameter(torch.zeros(BUCKETS, WIDTH))
        self.layers = nn.Sequential(nn.Linear(WIDTH, 256), nn.SiLU(), nn.Dropout(0.2), nn.Linear(256, WIDTH))

    def forward(self, runs: Tensor) -> Tensor:
        kept = nn.functional.dropout((runs > 0).float(), 0.5, self.training)
        sums = nn.functional.embedding_bag(runs, self.vectors, mode="sum", per_sample_weights=kept, padding_idx=0)
        sums = sums / (runs > 0).sum(1, keepdim=True).sqrt()
        return sums + self.layers(sums)


def train(names: list[str], places: Tensor, land: Tensor, epochs: int) -> tuple[Encoder, pattn.nn.PAttention]:
    encoder, runs = Encoder(), grams(names)
    head = pattn.nn.PAttention(WIDTH, pattn.sets.Points(land, "sphere"), count=len(land))
    optimiser = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, epochs * -(-len(names) // BATCH), pct_start=0.1)
    for _ in range(epochs):
        for rows in torch.randperm(len(names)).split(BATCH):
            optimiser.zero_grad()
            head.loss(encoder(runs[rows]), places[rows]).backward()
            optimiser.step()
            schedule.step()
    return encoder.eval().requires_grad_(False), head.eval().requires_grad_(False)


def draw(names: list[str], encoder: Encoder, head: pattn.nn.PAttention, out: Path) -> None:
    """One map for each name: the probability of each cell of land, and a ring at the guess."""
    features, columns = encoder(grams(names)), min(len(names), 2)
    (masses, cells), guesses, rows = head.measure(features), head.predict(features), -(-len(names) // columns)
    north, east = degrees(cells)
    figure = Figure((6 * columns, 2.75 * rows), layout="constrained")
    for index, (name, mass, guess) in enumerate(zip(names, masses, guesses, strict=True)):
        latitude, longitude = map(float, degrees(guess))
        where = f"{abs(latitude):.1f}°{'NS'[latitude < 0]} {abs(longitude):.1f}°{'EW'[longitude < 0]}"
        print(f"{name}: {where}")
        grid = torch.full((180, 360), torch.nan)
        grid[(north + 90).long(), (east + 180).long()] = mass
        axes = figure.add_subplot(rows, columns, index + 1, facecolor="#dfeaf2", xticks=[], yticks=[])
        axes.imshow(grid, "YlOrRd", PowerNorm(0.4), origin="lower", extent=(-180, 180, -90, 90))
        axes.plot(longitude, latitude, "o", markersize=13, markerfacecolor="none", markeredgecolor="black")
        axes.set_ylim(-60, 85)
        axes.set_title(f"{name}: {where}", parse_math=False)
    figure.savefig(out, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("map.png"))
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    (cities, places), (_, land) = read("cities.csv"), read("land.csv")
    names, is_test = [city["name"] for city in cities], torch.tensor([city["split"] == "test" for city in cities])
    known = [name for name, hidden in zip(names, is_test, strict=True) if not hidden]
    encoder, head = train(known, places[~is_test], land, arguments.epochs)

    guesses = torch.cat([head.predict(encoder(runs)) for runs in grams(names)[is_test].split(512)])
    error = pattn.distance(guesses, places[is_test], "sphere").mean().rad2deg()
    at_sea = (pattn.nearest(guesses, land, space="sphere")[0] > 1e-6).sum()
    print(f"{len(guesses)} unseen places: mean error {error:.1f}°, {at_sea} guesses at sea")
    if arguments.names:
        draw(arguments.names, encoder, head, arguments.out)
    while not arguments.names and (name := input(f"A name to draw in {arguments.out}, or nothing to end: ")):
        draw([name], encoder, head, arguments.out)


if __name__ == "__main__":
    main()
