"""Phases Reduce and Close: participants' parts travel under masks that cancel only in their sum."""

from collections.abc import Iterable

import numpy as np

from fedlda.encoding.model import Model
from fedlda.errors import BadPayload, MemberFault, Reason, Refusal
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.limits import MAX_PARTIES
from fedlda.maths.arrays import Codes, Flags, Floats, Ring
from fedlda.maths.ring import from_floats, to_floats
from fedlda.protocol.masks import Masks
from fedlda.protocol.matching import Alignment, alignment_digest
from fedlda.protocol.preparation import LENGTH
from fedlda.protocol.publish import covariance_rounding
from fedlda.protocol.shapes import Shapes
from fedlda.wire import messages
from fedlda.wire.sections import Draft

_FINEST = 2.0**-28
_STEPS_PER_DEVIATION = 256
_MOST_STEPS = 2.0**63 / MAX_PARTIES


class Known(messages.Message, frozen=True):
    marks: bytes  # which of the rows the participant holds
    alignment: bytes  # the digest of its tags for those


def steps_of(shapes: Shapes, weights: Floats) -> Floats:
    """What each component of a part is rounded to.

    Exact sums decode into the columns behind them, so a protected job's step is coarse. All
    participants use the same one: a sum of multiples of different steps decodes into its terms.
    """
    if shapes.terms.epsilon is None:
        return np.full(weights.shape[1], _FINEST)
    deviations = [np.linalg.norm(weights[shapes.span(seat)], axis=0) for seat in shapes.seats[1:]]
    steps: Floats = np.maximum(np.max(deviations, axis=0) / _STEPS_PER_DEVIATION, _FINEST)
    return steps


def confirm(model: Model) -> Draft:
    return Draft(words=(bytes.fromhex(model.result_hash[2:]), model.salted_digest()))


def send_part(
    me: Identity, masks: Masks, model: Model, part: Floats, known: Flags, alignment: Alignment
) -> Draft:
    """`part` is (rows, components), in the job's order."""
    steps = part / model.steps
    if not np.all(np.abs(steps) < _MOST_STEPS):
        raise Refusal(
            Reason.OWN_DATA,
            "A row lies more than a billion standard deviations from the training rows.",
            "Is a column in other units than it was in training?",
        )
    masked = from_floats(steps)
    for peer in me.job.participants:
        if peer != me.seat:
            masked += masks.blind(me.seat, peer, "part", masked.shape)
    digest = alignment_digest(me.job, alignment.with_parts[known])
    said = messages.encode(Known(np.packbits(known).tobytes(), digest))
    return Draft({"part": messages.view(masked), "known": said}, confirm(model).words)


def read_known(job: Job, sender: int, alignment: Alignment, data: messages.Data) -> Flags:
    said = messages.decode(data, Known)
    known = messages.flags(said.marks, len(alignment.with_parts))
    if not (job.terms.keep_unmatched or known.all()):
        raise BadPayload(Reason.MALFORMED, "it says that it lacks rows which all parties hold")
    if said.alignment != alignment_digest(job, alignment.with_parts[known]):
        cause = "a participant's parts are not for the same people as our rows"
        raise MemberFault((sender, job.coordinator), Reason.JOINT_SUM, cause)
    return known


def add_parts(own: Floats, model: Model, parts: Iterable[Ring]) -> Floats:
    return own + to_floats(sum(parts, np.zeros(own.shape, np.uint64))) * model.steps


def check_whole(
    job: Job,
    shapes: Shapes,
    weights: Floats,
    covariance: Floats,
    whole: Floats,
    classes: tuple[Floats, Codes] | None,
) -> None:
    """Initiator: the training rows have the published spread, and their mean is 0.

    In an exact job, `classes` gives the centroids and labels, and each class's mean is checked too.
    """
    # The result describes the rounded rows, and the parts come from the unrounded ones.
    rounding = np.sqrt(shapes.rows * sum(shapes.widths)) / LENGTH * np.linalg.norm(weights, axis=0)
    deviations = np.sqrt(np.diag(covariance).clip(0))
    steps = len(job.participants) * steps_of(shapes, weights)
    slack = 1e-6 * (1 + deviations) + rounding + steps / 2
    allowed = np.outer(deviations + slack, deviations + slack) - np.outer(deviations, deviations)
    allowed += 2 * covariance_rounding(job.terms) * np.outer(deviations, deviations)
    sound = np.all(np.abs(whole.mean(axis=0)) <= slack) and np.all(
        np.abs(whole.T @ whole / shapes.rows - covariance) <= allowed
    )
    if classes:
        centroids, labels = classes
        counts = np.bincount(labels)
        means = np.array([np.bincount(labels, column) / counts for column in whole.T])
        sound &= np.all(np.abs(means.reshape(centroids.T.shape).T - centroids) <= slack)
    if not sound:
        raise MemberFault((*job.participants, job.coordinator), Reason.JOINT_SUM)
