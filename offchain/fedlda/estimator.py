"""`FederatedLDA`: a whole job as a scikit-learn estimator. Only this module needs scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from fedlda import api
from fedlda.maths.arrays import Floats
from fedlda.tables import frames

try:
    from sklearn import base
    from sklearn.utils import multiclass, validation
except ModuleNotFoundError as error:
    raise ImportError("FederatedLDA needs scikit-learn: install fedlda[sklearn].") from error

type Columns = Sequence[str | int]
_ROW, _CLASS = "fedlda row", "fedlda class"


class FederatedLDA(
    base.ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    base.ClassifierMixin,  # type: ignore[misc]
    base.TransformerMixin,  # type: ignore[misc]
    base.BaseEstimator,  # type: ignore[misc]
):
    """Splits one table among the parties, and plays every role of a job, as `fedlda.run` does.

    `parties` has each party's columns, by name or position, the initiator's first: a list of
    lists, or a dictionary by party name. Other columns are not used. The other parameters are
    those of `fedlda.run`, and `accept_drift` that of `transform`.

    Once fitted it has `classes_`, and the job's `fedlda.Fitted` as `fitted_`. There, a class goes
    by its position in `classes_`.
    """

    def __init__(
        self,
        parties: Sequence[Columns] | Mapping[str, Columns],
        *,
        n_components: int | None = None,
        shrinkage: float | Literal["auto"] | None = None,
        curves: bool = False,
        epsilon: float | None = None,
        accept_exposure: bool = False,
        accept_drift: bool = False,
        categorical: Columns = (),
    ) -> None:
        self.parties = parties
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.curves = curves
        self.epsilon = epsilon
        self.accept_exposure = accept_exposure
        self.accept_drift = accept_drift
        self.categorical = categorical

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803
        table = self._table(X, reset=True)
        y = validation.column_or_1d(y, warn=True)
        if y.dtype == object and any(map(_is_blank, y)):
            raise ValueError("Some labels are blank. Leave those rows out.")
        validation.assert_all_finite(y, input_name="y")
        validation.check_consistent_length(table, y)
        multiclass.check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("The labels have only one class; LDA needs two or more.")

        names = list(self.parties) if isinstance(self.parties, Mapping) else []
        parties = self.parties.values() if isinstance(self.parties, Mapping) else self.parties
        self._columns = [_named(table, columns, "parties") for columns in parties]
        tables = self._split(table)
        tables[:1] = [first.with_columns(pl.Series(_CLASS, codes)) for first in tables[:1]]
        settings = self._changed("n_components", "shrinkage", "curves", "epsilon")
        fitted = api.run(
            *tables,
            id=_ROW,
            label=_CLASS,
            names=names,
            accept_exposure=self.accept_exposure,
            categorical=_named(table, self.categorical, "categorical"),
            **settings,
        )
        self.fitted_, self.classes_ = replace(fitted, reduced=None), classes
        self._n_features_out = fitted.scalings_.shape[1]
        return self

    def transform(self, X: Any) -> Floats:  # noqa: N803
        return self._reduced(X)

    def predict_proba(self, X: Any) -> Floats:  # noqa: N803
        scores = self._scores(X)
        return scores.select(f"p_{code}" for code in range(len(self.classes_))).to_numpy().copy()

    def predict(self, X: Any) -> Any:  # noqa: N803
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def decision_function(self, X: Any) -> Floats:  # noqa: N803
        """The log odds of the second class, or past two classes each one's log probability."""
        reduced = self._reduced(X)
        known = next(iter(self.fitted_.models.values())).classifier
        assert known
        odds = known.log_odds(reduced)
        if len(self.classes_) == 2:
            return odds[:, 1] - odds[:, 0]
        logs: Floats = odds - np.logaddexp.reduce(odds, axis=1, keepdims=True)
        return logs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.epsilon is not None
        return tags

    def _reduced(self, given: Any) -> Floats:
        """Apart from `transform`, which `set_output` may turn into a frame."""
        scores = self._scores(given)
        columns = [scores[f"ld{k + 1}"].to_numpy() for k in range(self._n_features_out)]
        return np.reshape(columns, (len(columns), len(scores))).T

    def _scores(self, given: Any) -> pl.DataFrame:
        validation.check_is_fitted(self)
        tables = self._split(self._table(given, reset=False))
        scores: pl.DataFrame = self.fitted_.transform(*tables, **self._changed("accept_drift"))
        return scores.sort(pl.col(_ROW).cast(pl.Int64))

    def _changed(self, *names: str) -> dict[str, Any]:
        """Those of the settings that are on. A grid may give them as NumPy's numbers."""
        values = {name: np.asarray(getattr(self, name)).item() for name in names}
        return {name: v for name, v in values.items() if v is not None and v is not False}

    def _table(self, given: Any, reset: bool) -> pl.DataFrame:
        if frames.is_pandas(given):
            table = frames.from_pandas(given.reset_index(drop=True))
        elif isinstance(given, pl.DataFrame):
            table = given
        else:
            given = validation.check_array(given, dtype=None, ensure_all_finite=False)
            if given.dtype != object:  # where pandas' NA would trip the check
                validation.assert_all_finite(given, allow_nan=True, input_name="X")
            table = pl.DataFrame([_series(column) for column in given.T])
        validation.validate_data(self, given, reset=reset, skip_check_array=True)
        unnamed = [f"x{place}" for place in range(table.width)]
        names = getattr(self, "feature_names_in_", unnamed)
        return table.rename(dict(zip(table.columns, names, strict=True)))

    def _split(self, table: pl.DataFrame) -> list[pl.DataFrame]:
        rows = pl.Series(_ROW, np.arange(len(table)))
        return [pl.DataFrame([rows, *(table[name] for name in own)]) for own in self._columns]


def _series(column: Any) -> pl.Series:
    """An array of objects may hold text beside numbers, which the table reader tells apart."""
    if column.dtype != object:
        return pl.Series(column)
    return pl.Series([None if _is_blank(v) else str(v) for v in column], dtype=pl.String)


def _is_blank(value: object) -> bool:
    """By its name, since pandas' NA refuses to be compared."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "NaT", "<NA>")


def _named(table: pl.DataFrame, columns: Columns, parameter: str) -> list[str]:
    names = []
    for column in [columns] if isinstance(columns, str | Integral) else columns:
        position = isinstance(column, Integral) and not isinstance(column, bool)
        if position and -table.width <= int(column) < table.width:
            names.append(table.columns[int(column)])
        elif column in table.columns:
            names.append(str(column))
        else:
            raise ValueError(
                f"`{parameter}` has {column!r}, which is neither the name nor the position of one "
                f"of the {table.width} columns."
            )
    return list(dict.fromkeys(names))
