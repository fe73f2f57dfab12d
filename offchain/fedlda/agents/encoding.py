"""Which features a party's shared rows give, under the guards."""

from functools import partial

from fedlda.encoding import features, products
from fedlda.encoding.features import FEW_ROWS, Encoder
from fedlda.jobs.terms import Terms
from fedlda.protocol import guards, leverage
from fedlda.protocol.preparation import Standardised, standardise
from fedlda.tables.rows import Rows


def encode(rows: Rows, terms: Terms) -> tuple[Standardised, list[str]]:
    """Also gives a notice of each thing done to the input."""
    columns, guarded = rows.table.columns, not terms.accept_exposure
    curves = rows.table.options.curves
    tallies = rows.map(partial(features.tally, columns, curves=curves), label="Counting values")
    chosen, notices = features.choose_features(columns, tallies, len(rows), guarded, curves=curves)
    guards.check_width(terms, len(rows), len(chosen))

    work = partial(products.scatter, Encoder(columns, chosen), len(rows.counts))
    scatters = rows.map(work, rows.split(rows.labels), label="Scaling columns")
    standard = standardise(chosen, scatters, rows.counts)
    varied = {feature.column for feature in standard.features}
    notices += [
        f"Column {feature.column!r} is left out: it is constant but for rounding."
        for feature in chosen
        if feature.column not in varied
    ]
    while guarded and (column := _marking_column(rows, standard)):
        standard = standard.without(column)
        notices.append(
            f"Column {column!r} is left out: it follows from other columns on all but fewer than "
            f"{FEW_ROWS} rows, which would single those out."
        )
    return standard, notices


def _marking_column(rows: Rows, standard: Standardised) -> str | None:
    whiten = leverage.whitening(standard)
    work = partial(leverage.suspects, Encoder(rows.table.columns, standard.features), whiten)
    return leverage.marking_column(standard, whiten, rows.map(work, label="Guarding rare rows"))
