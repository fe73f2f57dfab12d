"""The Python API: `run` and `transform`, on paths and on pandas or Polars frames.

Tables come back as pandas frames if the first one given was one, and otherwise as Polars frames.
Notices go to the `fedlda` logger at level INFO, and stay in `Fitted.summary`.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Unpack

import numpy as np

from fedlda.agents.folder import SUMMARY
from fedlda.calling import Log, TableLike, as_list, known_options, like, sources_of
from fedlda.compute import open_executor
from fedlda.encoding.model import Classifier, Model
from fedlda.errors import InputError
from fedlda.files import read_json, refuse_existing
from fedlda.jobs.terms import Terms, choose_epsilon
from fedlda.maths.arrays import Floats
from fedlda.report.summary import Summary
from fedlda.tables.options import ColumnOptions, FileOptions, Names
from fedlda.tasks import run as running
from fedlda.tasks import transform as transforming
from fedlda.tasks.run_folder import load_models
from fedlda.tasks.services import Services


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
    given = known_options(options, ColumnOptions)
    services = Services.with_credentials(rpc=rpc, ipfs=ipfs, scheduler=scheduler)
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(TemporaryDirectory(prefix="fedlda-")))
        refuse_existing(folder)
        sources = sources_of(tables, names, label)
        job = running.run(
            sources, as_list(id), label, folder, terms, given, services, Log(), holdout_by
        )
        done = stack.enter_context(job)
        reduced = done.rows.frame(done.reduced)
        return Fitted(done.summary, done.models, like(tables[0], reduced))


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
        sources_of(tables, [*models, *map(str, range(len(tables)))]),
        known_options(options, FileOptions),
    )
    with open_executor() as executor:
        done = transforming.transform(
            models, sources, as_list(ids), given, executor, Log(), reasons, accept_drift
        )
        if done.is_part:
            Log().notice(transforming.A_PART)
        if done.quality:
            Log().notice(done.quality.describe())
        return like(tables[0], done.rows.frame(done.values))
