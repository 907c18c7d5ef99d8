"""Loads the Rust library, and passes requests to the values that it holds."""

import json
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from _pattn_native import native_file

torch.ops.load_library(native_file("libpattn-{}.so", torch.__version__))  # type: ignore[no-untyped-call]


def empty_cache() -> None:
    """Gives back the memory, at most 256 MB, that CPU operators keep for reuse."""
    torch.ops.pattn._empty_cache()


class Object:
    """A handle to one Rust value, such as a model or a set. Calls release the interpreter lock."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._handle = torch.classes.pattn.Object()

    def call(self, method: str, tensors: Sequence[Tensor] = (), **arguments: Any) -> tuple[Any, list[Tensor]]:
        """Returns the reply to `method`: a JSON value and tensors."""
        request = json.dumps({"kind": self._kind, "method": method, **arguments}, allow_nan=False)
        reply, results = self._handle.call(request, list(tensors))
        return json.loads(reply), results
