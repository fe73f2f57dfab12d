"""The Python API: `run` and `transform`, on paths and on pandas or Polars frames.

Tables come back as pandas frames if the first one given was one, and otherwise as Polars frames.
Notices go to the `fedlda` logger at level INFO, and stay in `Fitted.summary`.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
import polars as pl

from fedlda.agents.folder import SUMMARY
from fedlda.agents.workplace import Observer
from fedlda.compute import open_executor
from fedlda.encoding.model import Classifier, Model
from fedlda.errors import InputError
from fedlda.files import read_json, refuse_existing
from fedlda.jobs.terms import Terms, choose_epsilon
from fedlda.maths.arrays import Floats
from fedlda.report.summary import Summary
from fedlda.tables import frames
from fedlda.tables.options import ColumnOptions, FileOptions, Names
from fedlda.tables.sources import Frame, Source
from fedlda.tasks import run as running
from fedlda.tasks import transform as transforming
from fedlda.tasks.run_folder import load_models
from fedlda.tasks.services import Services

TableLike: TypeAlias = Any  # a path, a pandas frame or a Polars frame


class _Log(Observer):
    def notice(self, text: str) -> None:
        logging.getLogger("fedlda").info("%s", text)


@dataclass(frozen=True)
class Fitted:
    summary: Summary
    models: Mapping[str, Model] = field(repr=False)
    reduced: TableLike = field(default=None, repr=False)  # from `run`: the training rows

    @property
    def _classifier(self) -> Classifier:
        known = next(iter(self.models.values())).classifier
        assert known
        return known

    @property
    def eigenvalues_(self) -> Floats:
        return np.array(self.summary.eigenvalues)

    @property
    def explained_variance_ratio_(self) -> Floats:
        return np.array(self.summary.explained_variance_ratio)

    @property
    def classes_(self) -> list[str]:
        return self._classifier.classes

    @property
    def priors_(self) -> Floats:
        return np.array(self._classifier.priors)

    @property
    def scalings_(self) -> Floats:
        """One row for each of `feature_names_`."""
        return np.vstack([model.weights for model in self.models.values()])

    @property
    def feature_names_(self) -> list[str]:
        return [f"{name}:{f.name}" for name, model in self.models.items() for f in model.features]

    def transform(
        self,
        *tables: TableLike,
        id: Names = (),
        reasons: int | None = None,
        accept_drift: bool = False,
        **options: Unpack[FileOptions],
    ) -> TableLike:
        """IDs, `ld1`..`ldk`, `predicted` and `p_CLASS`, as `fedlda transform` writes them."""
        return _transform(self.models, tables, id, options, reasons, accept_drift)


def run(
    *tables: TableLike,
    id: Names,
    label: str,
    out: str | PathLike[str] | None = None,
    names: Sequence[str] = (),
    n_components: int | None = None,
    min_eigenvalue: float | None = None,
    shrinkage: float | Literal["auto"] | None = None,
    label_sets: int = Terms.label_sets,
    clear_labels: bool = False,
    joint: bool = False,
    accept_exposure: bool = False,
    exact_ids: bool = False,
    epsilon: float | None = None,
    exact: bool = False,
    keep_unmatched: bool = False,
    holdout: float | None = None,
    holdout_by: str | None = None,
    timeout: int = Terms.timeout,
    rpc: str | None = None,
    ipfs: str | None = None,
    scheduler: str | None = None,
    **options: Unpack[ColumnOptions],
) -> Fitted:
    """Play every role, as `fedlda run` does. The initiator's table comes first.

    `names` are for frames, which have none of their own. Without `out`, no folder is kept.
    """
    terms = Terms(
        components=n_components,
        min_eigenvalue=min_eigenvalue,
        label_sets=label_sets,
        clear_labels=clear_labels,
        shrinkage=shrinkage,
        joint=joint,
        accept_exposure=accept_exposure,
        exact_ids=exact_ids,
        epsilon=choose_epsilon(epsilon, exact, None),
        keep_unmatched=keep_unmatched,
        holdout=holdout or 0.0,
        timeout=timeout,
    )
    names = names or ["initiator", *(f"participant{seat}" for seat in range(1, len(tables)))]
    if len(names) < len(tables):
        raise InputError("`names` needs one name for each table.")
    given, services = _known(options, ColumnOptions), Services(rpc, ipfs=ipfs, scheduler=scheduler)
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(TemporaryDirectory(prefix="fedlda-")))
        refuse_existing(folder)
        sources = _sources(tables, names, label)
        job = running.run(
            sources, _many(id), label, folder, terms, given, services, _Log(), holdout_by
        )
        done = stack.enter_context(job)
        reduced = done.rows.frame(done.reduced)
        return Fitted(done.summary, done.models, _like(tables[0], reduced))


def load(folder: str | PathLike[str]) -> Fitted:
    """From the folder of a finished `run`."""
    models = load_models(Path(folder))
    if len(models) == 1:
        raise InputError(f"{folder} is one party's folder.", "Use fedlda.transform for its part.")
    return Fitted(read_json(Path(folder) / SUMMARY, Summary), models)


def transform(
    folder: str | PathLike[str],
    *tables: TableLike,
    id: Names = (),
    reasons: int | None = None,
    accept_drift: bool = False,
    **options: Unpack[FileOptions],
) -> TableLike:
    """As `fedlda transform`: a run's folder and every party's table, or a party's and its own."""
    return _transform(load_models(Path(folder)), tables, id, options, reasons, accept_drift)


def _transform(
    models: Mapping[str, Model],
    tables: Sequence[TableLike],
    ids: Names,
    options: FileOptions,
    reasons: int | None,
    accept_drift: bool,
) -> TableLike:
    sources, given = (
        _sources(tables, [*models, *map(str, range(len(tables)))]),
        _known(options, FileOptions),
    )
    with open_executor() as executor:
        done = transforming.transform(
            models, sources, _many(ids), given, executor, _Log(), reasons, accept_drift
        )
        if done.is_part:
            _Log().notice(transforming.A_PART)
        if done.quality:
            _Log().notice(done.quality.describe())
        return _like(tables[0], done.rows.frame(done.values))


def _sources(
    tables: Sequence[TableLike], names: Sequence[str], label: str | None = None
) -> list[Source]:
    def source(table: TableLike, name: str) -> Source:
        if isinstance(table, str | PathLike):
            return Path(table)
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return Frame(name, table.lazy().collect())
        if frames.is_pandas(table):
            return Frame(name, _from_pandas(table, label))
        raise TypeError(
            f"A table is a path, or a pandas or Polars frame, not {type(table).__name__}."
        )

    return list(map(source, tables, names))


def _from_pandas(table: Any, label: str | None) -> pl.DataFrame:
    """Nullable and categorical columns arrive as text, which would change the labels' type."""
    frame = frames.from_pandas(table)
    if label not in table.columns or frame[str(label)].dtype != pl.String:
        return frame
    values = table[label].astype(object).to_numpy(na_value=None).tolist()
    if (kinds := {*map(type, values)} - {type(None)}) and kinds <= {int, float, bool}:
        return frame.with_columns(pl.Series(label, values, strict=False))
    return frame


def _like(first: TableLike, frame: pl.DataFrame) -> TableLike:
    return frames.to_pandas(frame) if frames.is_pandas(first) else frame


def _many(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _known(options: Mapping[str, Any], known: type) -> dict[str, Any]:
    if unknown := options.keys() - known.__annotations__.keys():
        raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
    return dict(options)
