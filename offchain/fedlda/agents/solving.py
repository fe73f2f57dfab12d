"""The coordinator's work, which the auditor repeats."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fedlda.agents.inbox import Inbox
from fedlda.agents.spans import Span, spans_of
from fedlda.compute.executor import Executor
from fedlda.compute.tuning import TUNING
from fedlda.crypto.keys import derive
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.ring import add_up
from fedlda.protocol import guards, matching, solve, unmask
from fedlda.protocol.matching import Match
from fedlda.protocol.proofs import Claims
from fedlda.protocol.solve import Solution
from fedlda.protocol.submit import rows_width
from fedlda.protocol.sums import InitiatorSums, ParticipantSums
from fedlda.protocol.unmask import MaskedProducts, Scatter, Submitted, Unmasking
from fedlda.store.reading import SectionReader


def match(inbox: Inbox, order_seed: bytes) -> Match:
    job = inbox.job
    held = [inbox.tags(seat) for seat in job.data_parties]
    held_out = inbox.held_out(len(held[INITIATOR]))
    return matching.match(held, held_out, job.terms.keep_unmatched, order_seed)


def check_folds(inbox: Inbox) -> None:
    for seat in inbox.job.data_parties:
        inbox.shapes.check_folds(seat, inbox.held(seat))


def apply_guards(inbox: Inbox) -> None:
    """Those that the shapes allow, whether or not the data parties applied them."""
    job, shapes = inbox.job, inbox.shapes
    check_folds(inbox)
    guards.check_shapes(shapes)
    guards.check_parts(job, shapes, [seat for seat in job.participants if not inbox.waives(seat)])
    for seat in job.data_parties:
        known = int(np.count_nonzero(inbox.held(seat)))
        guards.check_rows(job.terms, known, inbox.extent.rows)
        guards.check_width(job.terms, known, shapes.widths[seat])


def masked_rows(inbox: Inbox, seat: int) -> SectionReader:
    """They are fetched only if they have the shape that the party stated."""
    width = rows_width(inbox.shapes, Claims.of(inbox.shapes), seat)
    return inbox.matrix(Phase.SUBMIT, seat, "rows", width)


def scatter(inbox: Inbox, executor: Executor) -> Scatter:
    job, shapes = inbox.job, inbox.shapes
    readers = [masked_rows(inbox, seat) for seat in job.data_parties]
    sent = Submitted(
        inbox.sums(INITIATOR, InitiatorSums),
        {seat: inbox.sums(seat, ParticipantSums) for seat in job.participants},
    )
    plan = unmask.plan_unmask(job, shapes, inbox.history.word(Phase.LABELS, INITIATOR), sent)
    spans = spans_of(executor, shapes.rows, max(reader.layout.width for reader in readers))
    work = partial(multiply_span, plan, readers)
    terms = add_up(executor.map(work, spans, label="Multiplying masked rows"))
    with TUNING.dense_algebra(sum(shapes.widths)):
        found = unmask.unmask(job, plan, sent, terms)
    guards.check_counts(shapes, found.counts)
    return found


def solution(
    inbox: Inbox, found: Scatter, coverage: Sequence[float], noise_seed: bytes
) -> Solution:
    # The coordinator committed to its seed before it saw the other, so it could not shop for noise.
    seed = derive(noise_seed, "noise", found.label_seed)
    with TUNING.dense_algebra(len(found.products)):
        return solve.solve(inbox.shapes, found, coverage, seed)


def multiply_span(plan: Unmasking, readers: Sequence[SectionReader], span: Span) -> MaskedProducts:
    return add_up(
        unmask.multiply_block(plan, number, [one.row_block(number) for one in readers])
        for number, _ in span.blocks()
    )
