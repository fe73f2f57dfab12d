"""A data party's passes over its rows: to count, to scale, to whiten, and to mask."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fedlda.agents.member import Member
from fedlda.agents.spans import Span, spans_of
from fedlda.encoding import features, products
from fedlda.encoding.features import Encoder
from fedlda.errors import counted
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Codes, Floats
from fedlda.maths.ring import add_up
from fedlda.protocol import guards, labels, preparation, submit
from fedlda.protocol.labels import LabelSets
from fedlda.protocol.preparation import Axes, Standardised
from fedlda.protocol.proofs import Products
from fedlda.store.reading import SectionReader
from fedlda.store.writing import PayloadWriter, SectionWriter
from fedlda.tables.rows import Rows
from fedlda.wire import messages
from fedlda.wire.manifest import Layout


def measure(rows: Rows, terms: Terms) -> tuple[Standardised, Axes, list[str]]:
    """The features that these rows give, and a notice of each thing done to the input."""
    columns, curves = rows.table.columns, rows.table.options.curves
    count = partial(features.tally, columns, curves=curves, total=len(rows))
    tallies = rows.map(count, label="Counting values")
    guarded = not terms.accept_exposure
    chosen, notices = features.choose_features(columns, tallies, len(rows), guarded, curves)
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
    return standard, axes, notices


def seal_labels(member: Member, payload: PayloadWriter, rows: Rows) -> None:
    executor, classes = member.workplace.executor, len(rows.classes)
    sets, codes = labels.label_sets(member.me, rows.to_shared(rows.labels), classes)
    width = len(codes) * classes
    writer = payload.begin("labels", Layout.of_matrix(len(rows), width))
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
        blocks += writer.write(number, messages.view(padded))
    return blocks


def seal_rows(
    member: Member, payload: PayloadWriter, rows: Rows, encode: Encoder, plan: submit.Plan
) -> Products:
    executor, table, shapes = member.workplace.executor, rows.table, plan.shapes
    width = submit.rows_width(shapes, plan.claims, plan.seat)
    spans = spans_of(executor, len(rows), max(shapes.checked_width(plan.seat), len(table.columns)))
    label_sets, codes = None, np.empty(0, np.uint8)
    if plan.seat == INITIATOR:
        codes = rows.to_shared(rows.labels)
    else:
        label_sets = member.inbox.matrix(Phase.LABELS, INITIATOR, "labels", shapes.label_width)
    writer = payload.begin("rows", Layout.of_matrix(len(rows), width))
    done = executor.map(
        partial(mask_span, plan, encode, label_sets, writer),
        spans,
        executor.arrange(table.cells, table.sizes, rows.shared_order, spans[0].stop),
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
    plan: submit.Plan,
    encode: Encoder,
    label_sets: SectionReader | None,
    writer: SectionWriter,
    span: Span,
    cells: Floats,
    codes: Codes,
) -> tuple[list[bytes], Products]:
    blocks: list[bytes] = []

    def terms() -> Iterator[Products]:
        for number, cut in span.blocks():
            if label_sets:
                sets = label_sets.row_block(number)
            else:
                sets = submit.indicators(codes[cut], plan.shapes.classes)
            checked = submit.to_ring(plan, encode(cells[cut]))
            masked, sums = submit.mask_block(plan, number, checked, sets)
            blocks.extend(writer.write(number, messages.view(masked)))
            yield sums

    return blocks, add_up(terms())
