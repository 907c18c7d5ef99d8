"""The default model, with scikit-learn's conventions."""

import dataclasses
import os
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._arrays import Array
from ._columns import Column, Name, Table, as_array, has_names, resolve, split, targets
from ._schema import Schema, known_rows
from .model import Answers, Handle, Measure, Model, Region
from .sets import Set

_COUNTS = ("seed", "steps", "members", "width", "depth", "particles", "batch_size", "anchors", "neighbours", "latent")


class NotFittedError(ValueError, AttributeError):
    """A `Regressor` was asked for a forecast before `fit`."""


@dataclasses.dataclass(eq=False, repr=False)
class Regressor:
    """Predicts points of a space from a table. It has the settings of `pattn fit`, which docs/model.md explains.

    >>> hour = np.arange(240.0).reshape(-1, 1) * 7 % 24
    >>> sun = Regressor("angles", unit="deg", steps=200).fit(hour, 15 * hour[:, 0])
    >>> sun.predict([[6.0]]).round(-1)
    array([90.])
    """

    space: str = "euclidean"
    """Where the targets lie."""
    unit: str | None = None
    """`deg` or `rad`, for every column that holds an angle."""
    within: Set | str | os.PathLike[str] | Array | None = None
    """What predictions must lie in: one of `pattn.sets`, a file as for `--within`, or the allowed targets."""
    _: dataclasses.KW_ONLY
    features: Sequence[Name] | None = None
    """The columns to predict from. By default all are."""
    ignore: Sequence[Name] | None = None
    """Columns to leave out."""
    categorical: Sequence[Name] | None = None
    """Features that are categories, though they hold numbers."""
    angles: Sequence[Name] | None = None
    """Features that are angles."""
    dates: Sequence[Name] | None = None
    """Features that are dates or times."""
    force: Sequence[Name] | None = None
    """Features to use although they look like identifiers."""
    group: Name | None = None
    """Rows that agree in this column stay on one side of every validation split."""
    missing: float | str | Sequence[float | str] | None = None
    """Further values that stand for a missing one."""
    readout: str = "auto"
    """How a forecast becomes one point: auto, median, mean, medoid, mode or expectation."""
    seed: int = 0
    device: str | torch.device = "cpu"
    steps: int | None = None
    members: int | None = None
    width: int | None = None
    depth: int | None = None
    particles: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    loss: str | None = None
    """What training minimises: energy_score, brier_score or wasserstein."""
    anchors: int | None = None
    """Use paper 1's network, with this many logits. docs/papers.md explains it and the next three."""
    neighbours: int | None = None
    latent: int | None = None
    training: str | None = None
    verbose: bool = False
    """Whether to print how the data were read. That is kept in `messages_` either way."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, by name."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> "Regressor":
        """Changes settings, for the next `fit`."""
        if unknown := settings.keys() - self.get_params().keys():
            raise ValueError(f"Regressor has no setting `{min(unknown)}`; it has {', '.join(self.get_params())}")
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        defaults = Regressor().get_params()
        changed = (f"{key}={value!r}" for key, value in self.get_params().items() if repr(value) != repr(defaults[key]))
        return f"Regressor({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags  # type: ignore[import-untyped]

        inputs = InputTags(allow_nan=True, categorical=True, string=True, sparse=True)
        targets = TargetTags(required=True, multi_output=True)
        return Tags("regressor", targets, regressor_tags=RegressorTags(), input_tags=inputs)

    def fit(self, X: Table, y: Any, groups: Any = None, validation: tuple[Table, Any] | None = None) -> "Regressor":
        """Trains afresh on features `X` and targets `y [rows, *target]`.

        Rows with the same of `groups` stay on one side of every split. `validation` is a pair `(X, y)` to stop and
        calibrate on, instead of held-out rows. After Ctrl-C, the best model so far is there to use.
        """
        columns, shape = split(X), list(as_array(y).shape[1:])
        names = list(columns)
        roles = ("features", "ignore", "categorical", "angles", "dates", "force", "group")
        named = {role: resolve(role, getattr(self, role), names) for role in roles}
        missing = [] if self.missing is None else [str(value) for value in np.ravel(as_array(self.missing))]
        features = _features(columns, named, missing)
        self.messages_: list[str] = []
        if named["group"] and groups is not None:
            raise ValueError("expected either the setting `group` or the argument `groups`, got both")
        rows, tensors = known_rows(features, y, columns[named["group"][0]] if named["group"] else groups, missing)
        held = None
        if validation is not None:
            schema = Schema({column.name: column.kind() for column in features}, names, missing, has_names(X))
            held, more = known_rows(schema.read(validation[0]), validation[1], None, missing)
            tensors += more
        within, numbers = self._within()
        given = [key for key in _COUNTS if getattr(self, key) is not None]
        settings: dict[str, Any] = {key: _count(key, getattr(self, key)) for key in given}
        settings |= {"unit": self.unit, "readout": self.readout, "device": str(self.device)}
        settings |= {"angles": named["angles"], "force": named["force"], "loss": self.loss, "training": self.training}
        settings["learning_rate"] = None if self.learning_rate is None else float(self.learning_rate)
        source = {"missing": missing, "dates": named["dates"], "columns": names, "named": has_names(X), "shape": shape}
        is_matrix = len(shape) == 2 and self.space in ("spd", "spd_log")
        space = f"{self.space}:{shape[0]}" if is_matrix else self.space
        request = {"space": space, "targets": _target_names(y, shape), "settings": settings, "source": source}
        self._train(
            tensors + ([] if numbers is None else [numbers]), **request, rows=rows, validation=held, within=within
        )
        return self

    def _within(self) -> tuple[Any, Tensor | None]:
        if isinstance(self.within, Set):
            return self.within._store()
        if isinstance(self.within, str | os.PathLike):
            return os.fspath(self.within), None
        return (None, None) if self.within is None else (True, targets(self.within))

    def _train(self, tensors: list[Tensor], **request: Any) -> None:
        """Runs the Rust trainer on another thread, so that this one can hear Ctrl-C."""
        handle, interrupt = Handle(), None
        with ThreadPoolExecutor(1) as pool:
            training = pool.submit(handle.call, "fit", tensors, **request)
            try:
                while not self._relay(handle, not wait([training], 0.05).not_done):
                    pass
            except BaseException as error:
                interrupt = error
                handle.call("stop")
        if interrupt is None or training.exception() is None:
            self._adopt(handle, training.exception(), request["source"])
        if interrupt is not None:
            raise interrupt

    def _relay(self, handle: Handle, is_done: bool) -> bool:
        for is_warning, message in handle.call("messages")[0]:
            self.messages_.append(message)
            if is_warning:
                warnings.warn(message, stacklevel=4)
            elif self.verbose:
                print(message, file=sys.stderr)
        return is_done

    def _adopt(self, handle: Handle, failure: BaseException | None, source: dict[str, Any]) -> None:
        if failure is not None:
            raise ValueError(str(failure)) from None
        self.model_ = Model(handle).to(self.device).eval()
        self.n_features_in_ = len(source["columns"])
        vars(self).pop("feature_names_in_", None)
        if source["named"]:
            self.feature_names_in_ = np.array(source["columns"], dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            # Whoever uses scikit-learn expects its own class.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error("this Regressor is not fitted yet; call `fit` first")
        return self.model_

    def predict(self, X: Table, readout: str | None = None) -> Array:
        """`[rows, *target]`, always in the set."""
        return self._model().predict(X, readout)

    def sample(self, X: Table, count: int = 1, seed: int | None = None) -> Array:
        """`[rows, count, *target]`: draws from each forecast."""
        return self._model().sample(X, count, seed)

    def measure(self, X: Table) -> Measure:
        """Each row's masses on the model's particles."""
        return self._model().measure(X)

    def answers(self, X: Table, count: int = 3) -> Answers:
        """The `count` likeliest distinct answers, with their probabilities."""
        return self._model().answers(X, count)

    def region(self, X: Table, coverage: float = 0.9) -> Region:
        """Unions of balls that hold the truth with probability `coverage`."""
        return self._model().region(X, coverage)

    def evaluate(self, X: Table, y: Any, coverage: float = 0.9) -> dict[str, Any]:
        """The scores that `pattn eval` prints."""
        return self._model().evaluate(X, y, coverage)

    def score(self, X: Table, y: Any) -> float:
        """Minus the mean distance of the predictions from `y`, so that higher is better."""
        model, predictions = self._model(), targets(self.predict(X))
        values = targets(y, model._schema.missing)
        known = ~values.isnan().any(1)
        return -float(model.distance(predictions[known], values[known]).mean())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `pattn.load` and the `pattn` command."""
        self._model().save(path)


def _count(name: str, value: Any) -> int:
    if not isinstance(value, int | np.integer) or value < 0:
        raise ValueError(f"`{name}` expected a whole number that is not negative, got {value!r}")
    return int(value)


def _target_names(y: Any, shape: list[int]) -> list[str]:
    if has_names(y):
        return [str(name) for name in y.columns]
    return [f"y{place}" for place in range(int(np.prod(shape)))] if shape else [str(getattr(y, "name", None) or "y")]


def _features(columns: dict[str, Any], named: dict[str, list[str]], missing: list[str]) -> list[Column]:
    features = []
    for name in named["features"] or columns:
        if name in named["ignore"] + named["group"]:
            continue
        if name in named["categorical"] + named["dates"]:
            features.append(Column.categories(name, columns[name], missing, name in named["dates"]))
        elif getattr(getattr(columns[name], "dtype", None), "kind", None) == "M":
            warnings.warn(f"left out `{name}`: it holds dates (name it in `dates` to use it)", stacklevel=3)
        else:
            features.append(Column.infer(name, columns[name], missing))
    return features
