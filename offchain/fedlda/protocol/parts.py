"""Phases Reduce and Close of training: the participants' parts go to the initiator.

In a protected job each travels by itself, in bands. In an exact job they travel under masks that
cancel only in their sum.
"""

from collections.abc import Iterable

import numpy as np

from fedlda.encoding.bands import FINEST, Bands, Steps, in_range
from fedlda.encoding.model import Model
from fedlda.errors import BadPayload, MemberFault, Reason, Refusal
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.limits import MAX_PARTIES
from fedlda.maths.arrays import Codes, Flags, Floats, Ring
from fedlda.maths.ring import from_floats, to_floats
from fedlda.protocol.masks import Masks
from fedlda.protocol.matching import Alignment, alignment_digest
from fedlda.protocol.shapes import Shapes
from fedlda.wire import messages
from fedlda.wire.sections import Draft

_MOST_STEPS = 2.0**63 / MAX_PARTIES


class Known(messages.Message, frozen=True):
    marks: bytes  # which of the rows the participant holds
    alignment: bytes  # the digest of its tags for those


def confirm(model: Model) -> Draft:
    return Draft(words=(bytes.fromhex(model.result_hash[2:]), model.salted_digest()))


def send_part(
    me: Identity, masks: Masks, model: Model, part: Floats, known: Flags, alignment: Alignment
) -> Draft:
    """`part` is (rows, components), in the job's order. The terms may ask for no rows."""
    assert model.bands
    sections: dict[str, messages.Data] = {"bands": messages.encode(model.bands)}
    if me.job.terms.sends_parts:
        sent = masked(me, masks, part) if me.job.sums_parts else model.bands.cut(part)
        sections |= {"part": messages.view(sent), "known": say_known(me.job, known, alignment)}
    return Draft(sections, confirm(model).words)


def masked(me: Identity, masks: Masks, part: Floats) -> Ring:
    steps = part / FINEST
    if not np.all(np.abs(steps) < _MOST_STEPS):
        raise Refusal(
            Reason.OWN_DATA,
            "A held-out row lies more than a billion standard deviations from the training rows.",
            "Is one of its cells in other units than the rest?",
        )
    hidden = from_floats(steps)
    for peer in me.job.participants:
        if peer != me.seat:
            hidden += masks.blind(me.seat, peer, "part", hidden.shape)
    return hidden


def say_known(job: Job, known: Flags, alignment: Alignment) -> bytes:
    digest = alignment_digest(job, alignment.with_parts[known])
    return messages.encode(Known(np.packbits(known).tobytes(), digest))


def read_bands(components: int, data: messages.Data) -> Bands:
    bands = messages.decode(data, Bands)
    if len(bands.steps) != components:
        raise BadPayload(Reason.MALFORMED, "its bands do not fit the components")
    return bands


def read_steps(rows: int, components: int, data: messages.Data) -> Steps:
    steps = np.frombuffer(data, np.int8)
    if len(steps) != rows * components or not in_range(steps[:, None]).all():
        raise BadPayload(Reason.MALFORMED, "its part is not one band for each row and component")
    return steps.reshape(rows, components)


def read_known(job: Job, sender: int, alignment: Alignment, data: messages.Data) -> Flags:
    said = messages.decode(data, Known)
    known = messages.flags(said.marks, len(alignment.with_parts))
    if not (job.terms.keep_unmatched or known.all()):
        raise BadPayload(Reason.MALFORMED, "it says that it lacks rows which all parties hold")
    if said.alignment != alignment_digest(job, alignment.with_parts[known]):
        cause = "a participant's parts are not for the same people as our rows"
        raise MemberFault((sender, job.coordinator), Reason.JOINT_SUM, cause)
    return known


def add_masked(own: Floats, parts: Iterable[Ring]) -> Floats:
    return own + to_floats(sum(parts, np.zeros(own.shape, np.uint64))) * FINEST


def check_whole(
    job: Job,
    shapes: Shapes,
    weights: Floats,
    covariance: Floats,
    centroids: Floats,
    whole: Floats,
    labels: Codes,
) -> None:
    """Initiator, in an exact job: the training rows have the published spread and class means."""
    # The result describes the rounded rows, and the parts come from the unrounded ones.
    cells = shapes.rows * sum(shapes.widths)
    rounding = np.sqrt(cells) / shapes.ring.length * np.linalg.norm(weights, axis=0)
    deviations = np.sqrt(np.diag(covariance).clip(0))
    slack = 1e-6 * (1 + deviations) + rounding + len(job.participants) * FINEST / 2
    allowed = np.outer(deviations + slack, deviations + slack) - np.outer(deviations, deviations)
    counts = np.bincount(labels)
    means = np.array([np.bincount(labels, column) / counts for column in whole.T])
    if not (
        np.all(np.abs(whole.T @ whole / shapes.rows - covariance) <= allowed)
        and np.all(np.abs(means.reshape(centroids.T.shape).T - centroids) <= slack)
    ):
        raise MemberFault((*job.participants, job.coordinator), Reason.JOINT_SUM)
