"""The pose example, at its smallest."""

import re
import subprocess
import sys
from pathlib import Path


def test_the_example_learns_and_draws(tmp_path):
    script, picture = Path(__file__).parents[1] / "examples/pose/pose.py", tmp_path / "pose.png"
    command = [sys.executable, script, "--grid", "1024", "--rows", "64", "--steps", "400", "--out", picture]
    printed = subprocess.check_output(command, text=True)
    loss, ignorant = re.findall(r"loss (\S+); knowing nothing scores (\S+)", printed)[-1]
    assert float(loss) < float(ignorant) - 1
    assert picture.read_bytes().startswith(b"\x89PNG")
