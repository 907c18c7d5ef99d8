import re
import subprocess
import sys
from pathlib import Path


def torchrun(script):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run([*launcher, "--nproc-per-node=2", script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_ranks_match_one_process():
    assert torchrun(Path(__file__).with_name("two_ranks.py")).count("agrees") == 2


def test_the_example_learns():
    falls = re.findall(r"from (\S+) to (\S+)", torchrun(Path(__file__).parents[2] / "examples/distributed.py"))
    assert len(falls) == 2 and all(float(last) < 0.5 * float(first) for first, last in falls)
