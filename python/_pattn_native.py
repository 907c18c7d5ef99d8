"""Finds the library and the binary that were built for the installed PyTorch, without importing it."""

import os
import sys
from importlib.metadata import distribution
from pathlib import Path

PACKAGE = Path(__file__).with_name("pattn")


def native_file(pattern: str, torch_version: str) -> Path:
    """The file named by `pattern` with the version in it. One built for another version would not load."""
    version = torch_version.partition("+")[0]
    path = PACKAGE / pattern.format(version)
    if path.exists():
        return path
    built = sorted(library.stem.removeprefix("libpattn-") for library in PACKAGE.glob("libpattn-*.so"))
    if not built:
        raise ImportError("pattn's library has not been built. Run `make build` in its source folder.")
    raise ImportError(
        f"pattn was built for PyTorch {' and '.join(built)}, but {version} is installed. Either run "
        f"`pip install torch=={built[-1]}`, or build pattn again from its source with "
        "`pip install --force-reinstall --no-deps --no-cache-dir SOURCE`."
    )


def main() -> None:
    """The `pattn` command: replaces this process by the binary, with PyTorch's libraries in its reach."""
    torch = distribution("torch")
    try:
        binary = native_file("pattn-{}", torch.version)
    except ImportError as error:
        sys.exit(f"error: {error}")
    # Conda's libtorch is a link into the folder that holds what it needs.
    library = Path(str(torch.locate_file("torch/lib/libtorch.so")))
    folders = [str(library.parent), str(library.resolve().parent), os.environ.get("LD_LIBRARY_PATH")]
    os.execve(binary, ["pattn", *sys.argv[1:]], os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))})
