"""Run by test_distributed.py under torchrun. Each rank also works out the single-process result, and compares."""

import copy
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

import pattn
import pattn.distributed

sys.path.insert(0, str(Path(__file__).parents[1]))
from samples import FUSED, evaluate  # noqa: E402

dist.init_process_group("gloo")
rank = dist.get_rank()


def own(found):
    """This rank's uneven share of whatever has one entry per particle."""
    share = slice(0, 7) if rank == 0 else slice(7, None)
    return {name: value[share] if name in ("keys", "bias", "particles") else value for name, value in found.items()}


for space in ["sphere:3", "spd:2"]:
    for label in ["wasserstein/dot", "wasserstein/3.5/distance", "cross_entropy/distance", "cross_entropy/0/dot"]:
        for masked in [0, 3, 7]:
            torch.manual_seed(0)
            name, given = label.split("/")[0], FUSED[f"fused_{label}"](space)
            given["bias"][:masked] = -torch.inf
            found = evaluate(getattr(pattn.distributed, f"sharded_{name}"), own(given))
            assert_close(found, own(evaluate(getattr(pattn, f"fused_{name}"), given)))


def mean_of_copies(loss, copies, **more):
    def call(query, target, **rest):
        torch.manual_seed(rank)
        losses = loss(query=query.repeat(copies, 1), target=target.repeat(copies, 1), **rest, **more)
        return losses.view(copies, -1).mean(0)

    return call


torch.manual_seed(0)
given = FUSED["fused_energy_score/dot"]("rotation", batch=(2,))
found = evaluate(mean_of_copies(pattn.distributed.sharded_energy_score, 20_000, pairs=2), own(given))
assert_close(found, own(evaluate(pattn.fused_energy_score, given)), rtol=0, atol=5e-3)

torch.manual_seed(0)
single = pattn.nn.PAttention(4, pattn.sets.Whole("sphere:3"), count=64)
features, target = torch.randn(16, 4), torch.nn.functional.normalize(torch.randn(16, 3), dim=-1)
wrapped = [
    torch.nn.parallel.DistributedDataParallel(copy.deepcopy(single)),
    fully_shard(copy.deepcopy(single), mesh=init_device_mesh("cpu", (2,))),
]
expected = single(features, target)
expected.backward()
for model in wrapped:
    loss = model(features.chunk(2)[rank], target.chunk(2)[rank])
    loss.backward()
    total = loss.detach().clone()
    dist.all_reduce(total)
    gradients = [p.grad.full_tensor() if hasattr(p.grad, "full_tensor") else p.grad for p in model.parameters()]
    assert_close([total / 2, *gradients], [expected, *(p.grad for p in single.parameters())])

print(f"rank {rank} agrees", flush=True)
dist.barrier()
# After FSDP, gloo's threads outlive `destroy_process_group`, and abort if they free a tensor while Python shuts down.
os._exit(0)
