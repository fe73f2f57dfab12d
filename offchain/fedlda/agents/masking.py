"""A data party's two streams: the label sets and the masked rows, sealed block by block."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fedlda.agents.member import Member
from fedlda.agents.spans import Span, spans_of
from fedlda.encoding.features import Encoder
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Codes, Floats
from fedlda.maths.ring import add_up
from fedlda.protocol import labels, submit
from fedlda.protocol.labels import LabelSets
from fedlda.protocol.submit import Masking, Products
from fedlda.store.reading import SectionReader
from fedlda.store.writing import PayloadWriter, SectionWriter
from fedlda.tables.rows import Rows
from fedlda.wire import messages
from fedlda.wire.manifest import Layout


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
        blocks += writer.write(
            number, messages.view(labels.label_block(sets, number, codes[:, cut]))
        )
    return blocks


def seal_rows(
    member: Member, payload: PayloadWriter, rows: Rows, encode: Encoder, plan: Masking
) -> Products:
    executor, table, shapes = member.workplace.executor, rows.table, plan.shapes
    width = shapes.checked_width(plan.seat)
    spans = spans_of(executor, len(rows), max(width, len(table.columns)))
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
        for blocks, products in done:
            written.append(blocks)
            yield products

    total = add_up(terms())
    payload.end("rows", writer, written)
    return total


def mask_span(
    plan: Masking,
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
            masked, products = submit.mask_block(plan, number, encode(cells[cut]), sets)
            blocks.extend(writer.write(number, messages.view(masked)))
            yield products

    return blocks, add_up(terms())
