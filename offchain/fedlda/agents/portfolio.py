"""A participant's entries for its whole table: all that listing takes, made once for each model."""

from dataclasses import dataclass, replace

import numpy as np

from fedlda.agents import passes
from fedlda.agents.consent import Consent
from fedlda.crypto.keys import commit
from fedlda.encoding.bands import Bands
from fedlda.encoding.entries import REASON_BYTES, Entries, Groups
from fedlda.encoding.model import Model
from fedlda.errors import InputError, Refusal
from fedlda.maths.arrays import Codes, stack
from fedlda.tables.options import fold
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table
from fedlda.wire import messages

_ROWS_FOR_DEPTH = 100  # fewer cannot show how many values a column takes


@dataclass(frozen=True, repr=False)
class Portfolio:
    table: Table  # without its cells
    bands: Bands
    entries: Codes  # one for each row of the table
    digest: str  # of the IDs and the entries
    depth: float
    drift: dict[str, float]
    notices: list[str]
    refusal: Refusal | None  # why it must not be listed


def make_portfolio(table: Table, model: Model, bands: Bands, consent: Consent) -> Portfolio:
    rows, notices, psi, refusal = Rows.all_of(table), table.notices, dict[str, float](), None
    try:
        drift = passes.judge_drift(rows, model, consent.accept_drift)
        notices, psi = [*notices, *drift.notices], drift.psi
    except Refusal as error:
        refusal = error.with_traceback(None)
    spelled = {fold(column.name): column.name for column in table.columns}
    groups = tuple(
        (name, tuple(spelled.get(fold(column), "") for column in columns))
        for name, columns in consent.reasons
    )
    pieces = rows.map(Entries(table.columns, model, bands, groups), label="Reducing")
    entries = np.zeros((len(table.usable), model.components + REASON_BYTES), np.uint8)
    entries[rows.in_file] = stack(pieces, np.empty((len(rows), entries.shape[1]), np.uint8))
    digest = commit("portfolio", table.fingerprint, messages.view(entries)).hex()
    as_trained = model.depth if len(rows) < _ROWS_FOR_DEPTH else 0
    depth = as_trained or passes.depth_of(table, model.ranks[model.seat])
    return Portfolio(replace(table, cells=[]), bands, entries, digest, depth, psi, notices, refusal)


def check_reasons(groups: Groups, table: Table) -> None:
    """A name that is mistyped would leave a reason that is never given."""
    known = {fold(column.name) for column in table.columns}
    for name, columns in groups:
        if unknown := [column for column in columns if fold(column) not in known]:
            raise InputError(
                f"The reason {name!r} names the column {unknown[0]!r}, which is not in use.",
                "Check its spelling. `fedlda check` lists the columns.",
            )
