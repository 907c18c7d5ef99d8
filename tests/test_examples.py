"""The short examples, and every snippet of the manual, run as they stand."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import pattn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def pages(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if snippets(page, language)], ids=lambda it: it.name)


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


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pages("python")
def test_python_snippets_run(page, checkout):
    names = {}
    for snippet in snippets(page, "python"):
        exec(compile(snippet, page.name, "exec"), names)
    assert "pattn" in names or "sets" in names or "Transport" in names


@pages("sh")
def test_shell_snippets_run(page, checkout):
    script = "".join(snippets(page, "sh"))
    done = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout, done.stderr


@pages("json")
def test_json_snippets_are_sets(page, tmp_path):
    for line in "".join(snippets(page, "json")).splitlines():
        (tmp_path / "set.json").write_text(line)
        found = pattn.sets.read(tmp_path / "set.json")
        assert found.contains(found.particles(10)).all()
