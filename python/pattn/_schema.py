"""Which of a table's columns a model takes, and how."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ._columns import Column, Table, has_names, split, targets


@dataclass
class Schema:
    """`kinds` says of each column that the model needs whether it is a `number`, a `category` or a `date`."""

    kinds: dict[str, str]
    columns: list[str]
    """The columns of a table that has no names."""
    missing: Collection[str]
    is_named: bool

    @staticmethod
    def of(header: dict[str, Any]) -> "Schema":
        """From the header of a model file."""
        source, kinds = header["source"] or {}, {}
        for feature in header["features"]:
            date = feature["name"].rpartition(" (")[0]
            if date in source.get("dates", ()):
                kinds[date] = "date"
            else:
                kinds[feature["name"]] = "category" if feature["kind"] == "category" else "number"
        return Schema(kinds, source.get("columns", list(kinds)), source.get("missing", ()), source.get("named", True))

    def read(self, table: Table) -> list[Column]:
        """The features of `table`."""
        columns = split(table)
        if not (self.is_named and has_names(table)):
            if self.columns and len(columns) != len(self.columns):
                expected = f"{len(self.columns)} columns ({', '.join(self.columns[:20])})"
                raise ValueError(f"`X` expected {expected}, got {len(columns)}")
            columns = dict(zip(self.columns or columns, columns.values(), strict=True))
        if absent := [name for name in self.kinds if name not in columns]:
            raise ValueError(f"`X` lacks the column `{absent[0]}`")
        features = [
            Column.numbers(name, columns[name], self.missing)
            if kind == "number"
            else Column.categories(name, columns[name], self.missing, kind == "date")
            for name, kind in self.kinds.items()
        ]
        # A model with no features still has to learn the number of rows.
        return features or [Column.categories(*next(iter(columns.items())))]


def known_rows(features: list[Column], y: Any, groups: Any, missing: Collection[str]) -> tuple[Any, list[Tensor]]:
    """The rows that have a target, as the description and the tensors that Rust takes."""
    values = targets(y, missing)
    group = None if groups is None else Column.categories("groups", groups)
    tensors = [column.cells for column in features] + [values] + ([] if group is None else [group.cells])
    for column in features + ([] if group is None else [group]):
        if len(column.cells) != len(values):
            raise ValueError(f"`{column.name}` has {len(column.cells)} rows, but `y` has {len(values)}")
    known = ~values.isnan().any(1)
    if not known.all():
        warnings.warn(f"skipped {int((~known).sum())} rows with no target", stacklevel=3)
        tensors = [tensor[known] for tensor in tensors]
    return {"features": [column.describe() for column in features], "groups": group and group.describe()}, tensors
