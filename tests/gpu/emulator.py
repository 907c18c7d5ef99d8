"""Runs the CUDA kernels on CPU tensors, through the library's own launch code and the host's C++ compiler."""

import contextlib
import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from ctypes import CFUNCTYPE, c_bool, c_char_p, c_size_t, c_ulong, c_void_p
from pathlib import Path

import torch

from _pattn_native import native_file

HERE = Path(__file__).parent
LIBRARY = ctypes.CDLL(native_file("libpattn-{}.so", torch.__version__))
BUILT = HERE.parents[1] / "target/emulator"
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-shared", "-fPIC", "-pipe", "-x", "c++", "-"]
# Fortified builds refuse to jump between stacks.
SCHEDULER = ["-O2", "-U_FORTIFY_SOURCE"]
KERNELS = ["-Og", "-ffp-contract=off", "-fvisibility=hidden", "-fno-exceptions", "-Werror=return-type"]


def build(text, options, mode=ctypes.RTLD_LOCAL):
    """Loads C++ `text` as a library, which is kept for later runs."""
    path = BUILT / (hashlib.sha256(repr((text, COMPILER, options)).encode()).hexdigest() + ".so")
    if not path.exists():
        BUILT.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILT) as folder:
            subprocess.run([*COMPILER, *options, "-o", f"{folder}/new"], input=text, text=True, check=True)
            Path(folder, "new").replace(path)
    return ctypes.CDLL(path, mode)


@functools.cache
def scheduler():
    launch = build((HERE / "scheduler.cpp").read_text(), SCHEDULER, ctypes.RTLD_GLOBAL).launch
    launch.restype, launch.argtypes = c_char_p, [c_void_p] * 3
    return launch


@functools.cache
def program(text):
    return build((HERE / "device.h").read_text() + text, KERNELS)


@contextlib.contextmanager
def emulated():
    """Within this, CPU tensors take the path of CUDA ones. Gives a list of each launch's program and kernel."""
    launches, launch = [], scheduler()

    @CFUNCTYPE(c_bool, c_char_p, c_char_p, c_void_p, c_void_p, c_size_t)
    def run(text, name, grid, arguments, size):
        text, name = text.decode(), name.decode()
        launches.append((text, name))
        try:
            assert c_ulong.in_dll(program(text), f"{name}_size").value == size, (
                "Rust and CUDA disagree on the arguments"
            )
            error = launch(program(text)[f"{name}_kernel"], grid, arguments)
            assert not error, error
        except Exception as error:  # It cannot cross into Rust, which raises its own.
            print(f"{name}: {error}")
            return False
        return True

    # This also fills new tensors with NaN, so an element that no kernel writes shows.
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    LIBRARY.pattn_emulate_cuda(run)
    try:
        yield launches
    finally:
        LIBRARY.pattn_emulate_cuda(None)
        torch.use_deterministic_algorithms(before)


def compile_for_gpu(text, architecture):
    """The machine code that the library would load on a GPU of this architecture, or NVRTC's complaint."""
    found = []
    take = CFUNCTYPE(None, c_void_p, c_size_t)(lambda data, size: found.append(ctypes.string_at(data, size)))
    LIBRARY.pattn_compile_cuda(text.encode(), architecture, take)
    return found[0]
