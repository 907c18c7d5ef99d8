"""Builds the Rust library and binary against an installed PyTorch.

`python scripts/native.py` puts them in python/pattn. With arguments it runs cargo on those instead.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]

# Each release of tch builds against one of PyTorch. The first is the one that Cargo.lock holds.
TCH = {"2.11": "0.24", "2.13": "0.26", "2.15": "0.27", "2.16": "0.28"}
MAIN = next(iter(TCH))

PROBE = """
import importlib.metadata as m
for found in m.distributions(name="torch"):
    print(found.version.partition("+")[0], found.locate_file("torch"))
    break
"""


class Torch(NamedTuple):
    version: str
    folder: str

    @property
    def root(self) -> Path:
        """The folder with `include` and `lib`. Conda keeps them apart from the package, which links to them."""
        has_headers = Path(self.folder, "include/torch").exists()
        return Path(self.folder) if has_headers else Path(self.folder, "lib/libtorch.so").resolve().parents[1]

    @property
    def series(self) -> str:
        return ".".join(self.version.split(".")[:2])


def installed_torch() -> Torch | None:
    """The user's PyTorch, or else the one in the build's own environment.

    Installers hide the user's packages from a build: pip by variables that `-E` ignores, and uv by a
    temporary interpreter, behind which the active one is still on the PATH.
    """
    folders = [Path(folder) for folder in os.get_exec_path()]
    active = [folder / "python" for folder in folders if (folder / "activate").exists()]
    for python in [[sys.executable, "-E"], *([str(path), "-E"] for path in active), [sys.executable]]:
        if found := subprocess.run([*python, "-c", PROBE], capture_output=True, text=True).stdout.strip():
            torch = Torch(*found.split(" ", 1))
            if torch.series not in TCH:
                sys.exit(
                    f"pattn builds against PyTorch {', '.join(TCH)}, but {torch.version} is installed. "
                    f"Install one of those first, such as with: pip install 'torch=={MAIN}.*'"
                )
            return torch
    return None


def manifest(torch: Torch) -> Path:
    """The crate's manifest, or for another PyTorch than the main one, a copy that asks for its tch."""
    if torch.series == MAIN:
        return ROOT / "Cargo.toml"
    stage = ROOT / "target" / f"torch-{torch.series}"
    stage.mkdir(parents=True, exist_ok=True)
    for name in ["benchmarks", "build.rs", "examples", "rustfmt.toml", "src", "tests"]:
        if (ROOT / name).exists() and not (stage / name).exists():
            (stage / name).symlink_to(ROOT / name)
    text = re.sub(r"(?m)^(tch|torch-sys) = .*", rf'\1 = "{TCH[torch.series]}"', (ROOT / "Cargo.toml").read_text())
    (stage / "Cargo.toml").write_text(text)
    shutil.copy(ROOT / "Cargo.lock", stage)
    return stage / "Cargo.toml"


def cargo(torch: Torch, *arguments: str, capture: bool = False) -> str:
    if not shutil.which("cargo"):
        sys.exit("Building pattn needs Rust 1.89 or later. Install it from https://rustup.rs")
    environment = {name: value for name, value in os.environ.items() if name != "LIBTORCH_USE_PYTORCH"}
    done = subprocess.run(
        ["cargo", *arguments],
        cwd=manifest(torch).parent,
        env=environment | {"LIBTORCH": str(torch.root)},
        stdout=subprocess.PIPE if capture else None,
        text=True,
    )
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def build(torch: Torch, package: Path) -> list[Path]:
    """Puts the library and the binary in `package`, named for the PyTorch that they need."""
    cargo(torch, "build", "--release")
    built = Path(
        json.loads(cargo(torch, "metadata", "--format-version=1", "--no-deps", capture=True))["target_directory"]
    )
    files = {"libpattn.so": package / f"libpattn-{torch.version}.so", "pattn": package / f"pattn-{torch.version}"}
    for name, path in files.items():
        path.unlink(missing_ok=True)  # a running process keeps the old file
        shutil.copy(built / "release" / name, path)
    return list(files.values())


if __name__ == "__main__":
    torch = installed_torch() or sys.exit("PyTorch is not installed; run `make build`")
    if sys.argv[1:]:
        cargo(torch, *sys.argv[1:])
    else:
        command = Path(sys.executable).with_name("pattn")
        command.unlink(missing_ok=True)
        command.symlink_to(build(torch, ROOT / "python/pattn")[1])
