"""Joint jobs: participants' parts travel under masks that cancel only in their sum."""

from collections.abc import Iterable

import numpy as np

from fedlda.errors import MemberFault, Reason, Refusal
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.limits import MAX_PARTIES
from fedlda.maths.arrays import Codes, Floats, Ring
from fedlda.maths.ring import from_floats, to_floats
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import LENGTH
from fedlda.protocol.result import Result
from fedlda.protocol.shapes import Shapes
from fedlda.wire import messages
from fedlda.wire.sections import Draft

UNIT = 2.0**28
LARGEST_PART = 2.0**63 / UNIT / MAX_PARTIES


def send_part(me: Identity, masks: Masks, part: Floats, words: tuple[bytes, ...]) -> Draft:
    """`part` is (rows, components), in tag order."""
    if not np.all(np.abs(part) < LARGEST_PART):
        if not me.job.terms.scores:  # no true W takes a training row so far
            raise MemberFault((me.job.coordinator,), Reason.RESULT)
        raise Refusal(
            Reason.OWN_DATA,
            f"A row lies more than {LARGEST_PART:.0e} standard deviations from the training rows.",
            "Is a column in other units than it was in training?",
        )
    masked = from_floats(part * UNIT)
    for peer in me.job.participants:
        if peer != me.seat:
            masked += masks.blind(me.seat, peer, "part", masked.shape)
    return Draft({"part": messages.view(masked)}, words)


def add_parts(own: Floats, parts: Iterable[Ring]) -> Floats:
    return own + to_floats(sum(parts, np.zeros(own.shape, np.uint64))) / UNIT


def check_whole(
    job: Job, shapes: Shapes, result: Result, centroids: Floats, whole: Floats, labels: Codes
) -> None:
    """Initiator: the sum has the published class means and, unless shrunk, unit spread."""
    # The result describes the rounded rows, and the parts come from the unrounded ones.
    rounding = np.sqrt(shapes.rows * max(shapes.widths)) / LENGTH
    slack = 1e-6 + rounding * np.linalg.norm(result.weights(shapes), axis=0)
    residuals = whole - centroids[labels]
    counts = np.bincount(labels)
    offsets = [np.abs(np.bincount(labels, column) / counts).max() for column in residuals.T]
    spread = np.abs(residuals.T @ residuals / shapes.rows - np.eye(len(slack)))
    if np.any(offsets > slack) or (
        not result.shrinkage and np.any(spread > 3 * slack.max(initial=0))
    ):
        raise MemberFault((*job.participants, job.coordinator), Reason.JOINT_SUM)
