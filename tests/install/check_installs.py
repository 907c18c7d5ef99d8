"""Each way to install gives a working `pattn` outside the checkout. `make test-install` runs this; it takes long.

Every case starts from a copy of the committed files, and moves that and the build folder away before it runs anything.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
sys.path.insert(0, str(ROOT / "scripts"))
from native import MAIN, TCH  # noqa: E402

CPU_ONLY = "2.13"
SMOKE = "import torch, pattn; print(torch.__version__, pattn.distance(torch.ones(4), torch.zeros(4)).item())"


class Place:
    """A copy of the project, and an environment made anew at one path, so that cargo reuses its work."""

    def __init__(self, folder):
        self.folder, self.source, self.venv, self.target = (folder / name for name in (".", "source", "venv", "target"))
        subprocess.run(["git", "clone", "--quiet", ROOT, self.source], check=True)
        shutil.copytree(self.source / "examples/wind", folder / "wind")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTHON", "LIBTORCH", "LD_", "VIRTUAL"))
        }
        path = [self.venv / "bin", *(part for part in os.get_exec_path() if not Path(part, "activate").exists())]
        self.environment = inherited | {"PATH": os.pathsep.join(map(str, path)), "CARGO_TARGET_DIR": str(self.target)}

    def run(self, *command, fails=False, **more):
        done = subprocess.run(command, cwd=self.folder, env=self.environment | more, text=True, capture_output=True)
        assert (done.returncode != 0) == fails, done.stdout + done.stderr
        return done.stderr if fails else done.stdout

    def reset(self, *packages):
        shutil.rmtree(self.venv, ignore_errors=True)
        self.run(UV, "venv", "--seed", "--python", sys.executable, self.venv)
        if packages:
            self.install("uv", *packages)

    def install(self, installer, *arguments, **options):
        return self.run(*([UV, "pip"] if installer == "uv" else ["pip"]), "install", *arguments, **options)

    @contextmanager
    def alone(self):
        moved = [path.rename(path.with_suffix(".moved")) for path in (self.source, self.target) if path.exists()]
        try:
            yield
        finally:
            for path in moved:
                path.rename(path.with_suffix(""))

    def check(self, series):
        with self.alone():
            version, distance = self.run("python", "-c", SMOKE).split()
            assert version.startswith(series + ".") and distance == "2.0"
            lines = [line.split() for line in self.run("wind/demo.sh").splitlines()]
            assert next(float(line[1]) for line in lines if line[:1] == ["mean_distance"]) < 30.5


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return Place(tmp_path_factory.mktemp("install"))


@pytest.fixture(scope="module")
def wheel(place):
    place.reset(f"torch=={MAIN}.*")
    place.run("pip", "wheel", "--no-deps", "--wheel-dir", "dist", place.source)
    return next((place.folder / "dist").glob("*.whl"))


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_wheel(place, wheel, installer):
    with zipfile.ZipFile(wheel) as archive:
        assert f"Requires-Dist: torch=={MAIN}." in archive.read("pattn-0.1.0.dist-info/METADATA").decode()
        assert "pattn/py.typed" in archive.namelist()
    place.reset()
    place.install(installer, wheel)
    place.check(MAIN)


@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("form", ["archive", "git"])
def test_source(place, form, installer):
    place.reset(f"torch=={MAIN}.*")
    if form == "archive":
        place.run(UV, "build", "--sdist", "--out-dir", "dist", place.source)
    source = next((place.folder / "dist").glob("*.tar.gz")) if form == "archive" else f"git+file://{place.source}"
    place.install(installer, source)
    place.check(MAIN)


def test_a_rust_crate_depends_on_it(place):
    place.reset(f"torch=={MAIN}.*", "setuptools")
    crate = place.folder / "crate"
    (crate / "src").mkdir(parents=True)
    blocks = (ROOT / "docs/install.md").read_text().split("```")
    manifest, script = (
        next(block.partition("\n")[2] for block in blocks if block.startswith(kind)) for kind in ("toml", "rust")
    )
    package = '[package]\nname = "user"\nedition = "2024"\n\n'
    (crate / "Cargo.toml").write_text(package + manifest.replace("REPOSITORY", f"file://{place.source}"))
    (crate / "build.rs").write_text(script)
    shutil.copy(place.source / "examples/train_head.rs", crate / "src/main.rs")
    place.run("cargo", "install", "--path", crate, "--root", crate, LIBTORCH_USE_PYTORCH="1")
    with place.alone():
        assert float(place.run(crate / "bin/user").split()[-1].rstrip("°")) < 10


@pytest.mark.parametrize("series", [series for series in TCH if series not in (MAIN, CPU_ONLY)])
def test_the_users_pytorch_stays(place, series):
    place.reset(f"torch=={series}.*")
    place.install("pip", place.source)
    place.check(series)


@pytest.mark.skipif(not shutil.which("micromamba"), reason="the CPU-only PyTorch comes from conda-forge, by micromamba")
def test_a_pytorch_without_cuda_stays(place):
    shutil.rmtree(place.venv, ignore_errors=True)
    packages = [f"pytorch-cpu={CPU_ONLY}", "python=3.12", "pip"]
    place.run("micromamba", "create", "--yes", "--prefix", place.venv, "--channel", "conda-forge", *packages)
    place.install("pip", place.source)
    assert place.run("python", "-c", "import torch; print(torch.version.cuda)").strip() == "None"
    place.check(CPU_ONLY)


def test_another_pytorch_is_refused_with_the_cure(place, wheel):
    place.reset("torch==2.12.*", "numpy")
    assert "builds against PyTorch 2.11, 2.13, 2.15, 2.16, but 2.12" in place.install("pip", place.source, fails=True)
    place.install("uv", "--no-deps", wheel)
    for command in (["python", "-c", "import pattn"], ["pattn", "--help"]):
        message = place.run(*command, fails=True)
        assert f"built for PyTorch {MAIN}." in message and "but 2.12." in message and "pip install torch==" in message
