"""The short examples, and every Python snippet of the manual, run as they stand."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import pattn

ROOT = Path(__file__).parents[1]
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]


def rust(example, *arguments):
    cargo = [sys.executable, ROOT / "scripts/native.py", "run", "--quiet", "--release", "--example", example]
    return subprocess.run([*cargo, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_pytorch_example_finds_both_answers(capsys):
    runpy.run_path(str(ROOT / "examples/train_head.py"))
    median, chance = map(float, re.search(r"median (\S+)°, .* (\S+)$", capsys.readouterr().out).groups())
    assert abs(median) <= 10 and chance == pytest.approx(0.3, abs=0.06)


def test_the_rust_example_nears_the_noise():
    """Noise of 0.1 in each coordinate moves a direction by 0.1 √(π/2) radians, or 7.2°, on average."""
    assert 6.5 < float(re.search(r"(\S+)°", rust("train_head"))[1]) < 9


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_rust_serves_a_scripted_model(tmp_path):
    model, row = pattn.load(ROOT / "tests/model/version1/model.safetensors"), [1.5, 200.0, 1.0]
    torch.jit.script(model).save(tmp_path / "model.pt")
    expected = model(torch.tensor([row], dtype=torch.float64)).flatten().tolist()
    assert json.loads(rust("serve", tmp_path / "model.pt", *row)) == pytest.approx(expected)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page, tmp_path, monkeypatch):
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    snippets, names = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S), {}
    assert snippets
    for snippet in snippets:
        exec(compile(snippet, page.name, "exec"), names)
