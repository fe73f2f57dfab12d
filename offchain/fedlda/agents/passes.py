"""A data party's passes over its rows: to count, to scale, to whiten, to mask and to judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fedlda.agents.spans import Span, spans_of
from fedlda.encoding import bands, drift, features, products
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.model import Model
from fedlda.encoding.profiles import LEAST_VALUES, Profile, profiles, varies_widely
from fedlda.encoding.sampling import evenly
from fedlda.errors import counted
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_PARTY_WIDTH
from fedlda.maths.arrays import Codes, Flags, Floats
from fedlda.maths.ring import add_up
from fedlda.protocol import guards, labels, preparation, submit
from fedlda.protocol.labels import LabelSets
from fedlda.protocol.preparation import Axes, Preparation, Standardised
from fedlda.protocol.shapes import word_bits
from fedlda.protocol.submit import Masking, Products
from fedlda.store.reading import SectionReader
from fedlda.store.writing import PayloadWriter, SectionWriter
from fedlda.tables.rows import Rows
from fedlda.tables.table import Table
from fedlda.wire.manifest import Layout

if TYPE_CHECKING:  # `check` measures rows too, and need not load the chain's libraries
    from fedlda.agents.member import Member


@dataclass(frozen=True, repr=False)
class Measured:
    """The features that some rows give, and a notice of each thing done to the input."""

    standard: Standardised
    axes: Axes
    profiles: list[Profile]
    sources: int  # for the guard on parts: a column that is nearly constant hides no other
    depth: float  # for the budget of bands
    notices: list[str]


def measure(rows: Rows, terms: Terms, limited: bool = True) -> Measured:
    """Features past the limit are refused or, where the limit is not the job's, left out."""
    columns, curves = rows.table.columns, rows.table.options.curves
    count = partial(features.tally, columns, curves=curves, total=len(rows))
    tallies = list(rows.map(count, label="Counting values"))
    guarded = not terms.accept_exposure
    chosen, notices = features.choose_features(columns, tallies, len(rows), guarded, curves)
    chosen = chosen if limited else chosen[:MAX_PARTY_WIDTH]
    guards.check_encoded_width(len(chosen))

    work = partial(products.scatter, Encoder(columns, chosen), len(rows.counts))
    scatters = rows.map(work, rows.split(rows.labels), label="Scaling columns")
    standard = preparation.standardise(chosen, scatters, rows.counts)
    varied = {feature.column for feature in standard.features}
    notices += [
        f"Column {column!r} is left out: it is constant but for rounding."
        for column in dict.fromkeys(feature.column for feature in chosen)
        if column not in varied
    ]

    axes = preparation.rough_axes(standard)
    if axes.is_rough:
        encode = Encoder(columns, standard.features)
        square = partial(products.mapped_square, encode, axes.whitening / standard.scales)
        measured = sum(rows.map(square, label="Whitening columns"), np.zeros(1)) / len(rows)
        axes = preparation.refine_axes(axes, measured)
    if axes.lost:
        notices.append(
            f"Left out: {counted(axes.lost, 'combination')} of columns, with under a millionth of "
            "their own spread. Are two columns near copies, or does one row lie very far out?"
        )
    used = [
        profile for profile in profiles(columns, tallies, len(rows)) if profile.column in varied
    ]
    places = [place for place, column in enumerate(columns) if column.name in varied]
    sources = sum(varies_widely(place, tallies, len(rows)) for place in places)
    depth = bands.depth_of(places, tallies, len(rows), len(axes.spreads))
    return Measured(standard, axes, used, max(sources, min(len(places), 1)), depth, notices)


def seal_labels(member: Member, payload: PayloadWriter, rows: Rows) -> None:
    executor, classes = member.workplace.executor, len(rows.classes)
    sets, codes = labels.label_sets(member.me, rows.to_job(rows.labels), classes)
    width, bits = len(codes) * classes, word_bits(member.job.terms, len(rows))
    writer = payload.begin("labels", Layout.of_matrix(len(rows), width, bits))
    spans = spans_of(executor, len(rows), width)
    work = partial(seal_label_span, sets, writer)
    shares = [codes[:, span.rows] for span in spans]
    payload.end("labels", writer, executor.map(work, spans, shares, label="Sealing labels"))


def seal_label_span(
    sets: LabelSets, writer: SectionWriter, span: Span, codes: Codes
) -> list[bytes]:
    blocks: list[bytes] = []
    for number, cut in span.blocks():
        padded = labels.label_block(sets, number, codes[:, cut])
        blocks += writer.write_rows(number, padded)
    return blocks


def seal_rows(
    member: Member, payload: PayloadWriter, rows: Rows, prepared: Preparation, plan: Masking
) -> Products:
    executor, table, shapes = member.workplace.executor, rows.table, plan.shapes
    width = submit.rows_width(shapes, plan.claims, plan.seat)
    spans = spans_of(
        executor, shapes.rows, max(shapes.checked_width(plan.seat), len(table.columns))
    )
    label_sets, codes = None, np.empty(0, np.uint8)
    if plan.seat == INITIATOR:
        codes = rows.to_job(rows.labels)
    else:
        label_sets = member.inbox.matrix(Phase.LABELS, INITIATOR, "labels", shapes.label_width)
    writer = payload.begin("rows", Layout.of_matrix(shapes.rows, width, shapes.bits))
    encode, known = Encoder(table.columns, prepared.features), rows.known
    done = executor.map(
        partial(mask_span, plan, encode, prepared.presence, label_sets, writer),
        spans,
        rows.spans(spans[0].stop),
        [known[span.rows] for span in spans],
        [codes[span.rows] for span in spans],
        label=f"Masking {table.name}",
    )
    written: list[list[bytes]] = []

    def terms() -> Iterator[Products]:
        for blocks, sums in done:
            written.append(blocks)
            yield sums

    total = add_up(terms())
    payload.end("rows", writer, written)
    return total


def mask_span(
    plan: Masking,
    encode: Encoder,
    presence: float | None,
    label_sets: SectionReader | None,
    writer: SectionWriter,
    span: Span,
    cells: Floats,
    known: Flags,
    codes: Codes,
) -> tuple[list[bytes], Products]:
    blocks: list[bytes] = []

    def terms() -> Iterator[Products]:
        for number, cut in span.blocks():
            if label_sets:
                sets = label_sets.row_block(number)
            else:
                sets = submit.indicators(codes[cut], plan.shapes.classes)
            encoded = preparation.with_unknown_rows(encode(cells[cut]), known[cut], presence)
            checked = submit.to_ring(plan, number, encoded)
            masked, sums = submit.mask_block(plan, number, checked, sets)
            blocks.extend(writer.write_rows(number, masked))
            yield sums

    return blocks, add_up(terms())


def judge_drift(rows: Rows, model: Model, accept_drift: bool) -> drift.Drift:
    """A batch that is too small to judge is judged by a sample of its file."""
    if len(rows) < LEAST_VALUES:
        rows = _sample_of(rows.table)
    columns = rows.table.columns
    counts = rows.map(partial(drift.count_batch, columns, model.profiles), label="Checking drift")
    return drift.judge(columns, model.profiles, counts, accept_drift)


def depth_of(table: Table, rank: int) -> float:
    """Of all its columns, of which at most `rank` are independent."""
    rows = _sample_of(table)
    tallies = list(rows.map(partial(features.tally, table.columns), label="Counting values"))
    return bands.depth_of(range(len(table.columns)), tallies, len(rows), rank)


def _sample_of(table: Table) -> Rows:
    usable = np.flatnonzero(table.usable)
    return Rows(table, usable[evenly(len(usable), min(len(usable), features.PROFILE_ROWS))])
