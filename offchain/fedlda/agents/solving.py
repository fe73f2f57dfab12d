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
from fedlda.protocol.proofs import Claims, Products
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.submit import rows_width
from fedlda.protocol.unmask import Scatter
from fedlda.store.reading import SectionReader


def match(inbox: Inbox) -> Ring:
    return matching.intersect(inbox.tags(seat) for seat in inbox.job.data_parties)


def scatter(inbox: Inbox, executor: Executor, shapes: Shapes) -> Scatter:
    job, claims = inbox.job, Claims.of(shapes)
    widths = [rows_width(shapes, claims, seat) for seat in job.data_parties]
    readers = [inbox.matrix(Phase.SUBMIT, seat, "rows", width) for seat, width in enumerate(widths)]
    sent = [
        inbox.read(Phase.SUBMIT, seat, "sums", partial(unmask.read_sums, shapes, seat))
        for seat in job.data_parties
    ]
    plan = unmask.plan_unmask(job, shapes, inbox.history.word(Phase.LABELS, INITIATOR), sent)
    spans = spans_of(executor, shapes.rows, max(widths))
    work = partial(multiply_span, plan, readers)
    terms = add_up(executor.map(work, spans, label="Multiplying masked rows"))
    return unmask.unmask(job, plan, sent, terms)


def multiply_span(plan: unmask.Plan, readers: Sequence[SectionReader], span: Span) -> Products:
    return add_up(
        unmask.multiply_block(plan, number, [one.row_block(number) for one in readers])
        for number, _ in span.blocks()
    )
