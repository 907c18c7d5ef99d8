"""Two ways to train on several devices. Run it with `torchrun --nproc-per-node 2 examples/distributed.py`."""

import torch
import torch.distributed as dist
import torch.distributed.nn  # imported after the group is made, it would keep that alive; see the last lines
from torch.nn.functional import normalize

import pattn
from pattn.distributed import sharded_cross_entropy

dist.init_process_group("gloo")  # on GPUs, "nccl", with the tensors on each rank's device
rank, ranks = dist.get_rank(), dist.get_world_size()
sphere = pattn.sets.Whole("sphere:3")


def batch(generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    target = normalize(torch.randn(128, 3, generator=generator), dim=-1)
    return target + 0.05 * torch.randn(128, 3, generator=generator), target


def report(title: str, losses: list[float]) -> None:
    if rank == 0:
        print(f"{title}: the loss falls from {losses[0]:.2f} to {losses[-1]:.2f}")


def train(parameters: list[torch.Tensor], loss: torch.nn.Module, generator: torch.Generator) -> list[float]:
    optimiser, losses = torch.optim.Adam(parameters, 0.03), []
    for _ in range(100):
        value = loss(*batch(generator))
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        losses.append(value.item())
    return losses


class Sharded(torch.nn.Module):
    """Holds this rank's share of the particles and their keys, and a copy of the encoder."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.encoder = torch.nn.Linear(3, 3)
        self.particles = sphere.particles(4096).float().chunk(ranks)[rank]
        self.keys = torch.nn.Parameter(self.particles.clone())

    def forward(self, features: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        query = 10 * self.encoder(features)
        return sharded_cross_entropy(query, self.keys, None, self.particles, target, 0.05, "sphere").mean()


# More rows: each rank has its own rows, and the same particles.
head = torch.nn.parallel.DistributedDataParallel(pattn.nn.PAttention(3, sphere, count=512))
report("rows split", train(list(head.parameters()), head, torch.Generator().manual_seed(rank)))

# More particles: each rank has its own particles, and the same rows.
sharded = Sharded()
report("particles split", train(list(sharded.parameters()), sharded, torch.Generator().manual_seed(0)))

# Gloo aborts if its threads free a tensor while Python exits. They end with the last reference to the group.
dist.barrier()
del head
dist.destroy_process_group()
