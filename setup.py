"""Adds the Rust library and binary to a wheel, which then depends on exactly the PyTorch they were built for."""

import os
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

sys.path.insert(0, str(Path(__file__).parent / "scripts"))
import native

torch = native.installed_torch()
requirement = f"torch=={torch.version}" if torch else f"torch=={native.MAIN}.*"


class Build(build_py):
    def run(self):
        super().run()
        if not torch:
            sys.exit(f"Building pattn without isolation needs PyTorch. Install it first: pip install '{requirement}'")
        package = Path("python" if self.editable_mode else self.build_lib, "pattn")
        for stale in [] if self.editable_mode else package.glob("*pattn-*"):
            stale.unlink()
        # A wheel names no folder of the machine that built it.
        os.environ |= {"PATTN_RPATH": "$ORIGIN/../torch/lib", "CARGO_PROFILE_RELEASE_STRIP": "symbols"}
        native.build(torch, package)


class Native(Distribution):
    def has_ext_modules(self):
        return True


class AnyPython(bdist_wheel):
    """The library uses none of Python's C interface."""

    def get_tag(self):
        return "py3", "none", super().get_tag()[2]


setup(
    cmdclass={"build_py": Build, "bdist_wheel": AnyPython},
    distclass=Native,
    install_requires=["numpy", requirement],
    setup_requires=[] if torch else [requirement],
)
