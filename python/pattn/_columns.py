"""Reads arrays, tensors and data frames as the columns that the Rust model takes."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Table = Any
"""An array or a tensor `[rows, columns]`, a data frame, or a mapping from names to columns."""

Name = str | int
"""A column's name, or its place."""


def as_array(data: Any) -> NDArray[Any]:
    """`data` as an array, in which numbers stay numbers even beside text."""
    if isinstance(data, Tensor):
        data = data.detach().cpu()
        data = data.double() if data.is_floating_point() else data
    elif hasattr(data, "toarray"):
        data = data.toarray()
    array = np.asarray(data)
    if array.dtype.kind == "c":
        raise ValueError("expected real numbers, got complex ones")
    return np.asarray(data, dtype=object) if array.dtype.kind in "US" else array


def has_names(table: Table) -> bool:
    """Whether the columns are known by name rather than by place."""
    names = table if isinstance(table, dict) else getattr(table, "columns", ())
    return any(isinstance(name, str) for name in names)


def split(table: Table) -> dict[str, Any]:
    """The columns by name. Those of an array are `x0`, `x1` and so on."""
    if has_names(table):
        names = list(table if isinstance(table, dict) else table.columns)
        if repeated := [name for place, name in enumerate(names) if names.index(name) != place]:
            raise ValueError(f"two columns are called `{repeated[0]}`; rename one")
        return {str(name): table[name] for name in names}
    array = as_array(table)
    if array.ndim != 2 or array.shape[1] == 0:
        cure = "; write a single feature as `X.reshape(-1, 1)`" if array.ndim == 1 else ""
        raise ValueError(f"`X` expected shape [rows, features], got {list(array.shape)}{cure}")
    return {f"x{place}": column for place, column in enumerate(array.T)}


def resolve(setting: str, given: Name | Iterable[Name] | None, names: Sequence[str]) -> list[str]:
    """The names of the columns that a setting gives by name or by place."""
    wanted = [] if given is None else [given] if isinstance(given, str | int) else list(given)
    for name in wanted:
        if name not in names and name not in range(-len(names), len(names)):
            raise ValueError(f"`{setting}` names {name!r}, which is not a column of `X`")
    return [name if isinstance(name, str) else names[name] for name in wanted]


def _number(cell: Any) -> float | None:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


def _labels(column: Any, missing: Collection[str]) -> tuple[list[str], NDArray[np.int64]]:
    """The distinct cells as text, and each row's place among them, or −1 where it is missing."""
    array = as_array(column)
    places: dict[str, int] = {}
    texts = (str(cell) for cell in array) if array.dtype.kind != "M" else np.datetime_as_string(array, "s")
    codes = np.fromiter((places.setdefault(text, len(places)) for text in texts), np.int64, len(array))
    spellings = {code.lower() for code in missing}
    gaps = np.array(
        [text.strip() in ("", "nan", "NaN", "NaT", "<NA>") or text.lower() in spellings for text in places], bool
    )
    absent = gaps[codes] | np.array([cell is None for cell in array], bool)
    return list(places), np.where(absent, -1, codes)


@dataclass
class Column:
    """A feature on its way to Rust. With `labels`, the `cells` are places among them."""

    name: str
    cells: Tensor
    labels: list[str] | None = None
    is_date: bool = False

    @staticmethod
    def categories(name: str, column: Any, missing: Collection[str] = (), is_date: bool = False) -> "Column":
        labels, codes = _labels(column, missing)
        return Column(name, torch.from_numpy(codes), labels, is_date)

    @staticmethod
    def numbers(name: str, column: Any, missing: Collection[str] = ()) -> "Column":
        numbers = as_array(column)
        if numbers.ndim != 1:
            raise ValueError(f"the column `{name}` expected one cell in each row, got shape {list(numbers.shape)}")
        if numbers.dtype.kind not in "fiub":
            labels, codes = _labels(numbers, missing)
            parsed = [_number(label) for label in labels]
            stray = np.array([number is None for number in parsed] + [False])[codes]
            if stray.any():
                row = int(stray.argmax())
                raise ValueError(f"the column `{name}`, row {row}: expected a number, got {labels[codes[row]]!r}")
            numbers = np.array([*parsed, None], float)[codes]
        numbers = numbers.astype(float)
        for code in map(_number, missing):
            numbers[numbers == code] = np.nan
        return Column(name, torch.from_numpy(numbers))

    @staticmethod
    def infer(name: str, column: Any, missing: Collection[str]) -> "Column":
        """Numbers if most cells are, so that one stray word among them is an error. Otherwise categories."""
        kind = as_array(column).dtype.kind
        if kind in "fiu" and str(getattr(column, "dtype", "")) != "category":
            return Column.numbers(name, column, missing)
        text = Column.categories(name, column, missing)
        numeric = torch.tensor([_number(label) is not None for label in text.labels or []], dtype=torch.bool)
        mostly = numeric[text.cells[text.cells >= 0]].float().mean() > 0.9
        return Column.numbers(name, column, missing) if mostly and kind == "O" else text

    def kind(self) -> str:
        return "date" if self.is_date else "number" if self.labels is None else "category"

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "labels": self.labels, "is_date": self.is_date}


def targets(y: Any, missing: Collection[str] = ()) -> Tensor:
    """`[rows, columns]` in float64."""
    array = as_array(y)
    if array.ndim == 0:
        raise ValueError(f"`y` expected one target for each row, got {y!r}")
    flat = array.reshape(len(array), int(np.prod(array.shape[1:])))
    return torch.stack([Column.numbers("y", column, missing).cells for column in flat.T], 1)
