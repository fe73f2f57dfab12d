"""The coordinator's work, which the auditor repeats."""

from collections.abc import Sequence
from functools import partial

from fedlda.agents.inbox import Inbox
from fedlda.agents.spans import Span, spans_of
from fedlda.compute.executor import Executor
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Ring
from fedlda.maths.ring import add_up
from fedlda.protocol import matching, unmask
from fedlda.protocol.labels import Shapes
from fedlda.protocol.submit import Products
from fedlda.protocol.unmask import Scatter
from fedlda.store.reading import SectionReader


def match(inbox: Inbox) -> Ring:
    return matching.intersect(inbox.tags(seat) for seat in inbox.job.data_parties)


def scatter(inbox: Inbox, executor: Executor, shapes: Shapes) -> Scatter:
    job = inbox.job
    widths = [shapes.checked_width(seat) for seat in job.data_parties]
    readers = [inbox.matrix(Phase.SUBMIT, seat, "rows", width) for seat, width in enumerate(widths)]
    sent = [
        inbox.read(Phase.SUBMIT, seat, "sums", partial(unmask.read_sums, job, shapes, seat))
        for seat in job.data_parties
    ]
    commitment = inbox.history.word(Phase.LABELS, INITIATOR)
    opening = unmask.check_opening(job, commitment, sent[INITIATOR].opening)
    work = partial(multiply_span, shapes, opening.pad_key(job), readers)
    spans = spans_of(executor, shapes.rows, max(widths))
    products = add_up(executor.map(work, spans, label="Multiplying masked rows"))
    return unmask.unmask(job, shapes, opening, sent, products)


def multiply_span(
    shapes: Shapes, pad_key: bytes | None, readers: Sequence[SectionReader], span: Span
) -> Products:
    return add_up(
        unmask.multiply_block(shapes, pad_key, number, [one.row_block(number) for one in readers])
        for number, _ in span.blocks()
    )
