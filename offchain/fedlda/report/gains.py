"""Each partner's own gain: what the others would lose without it."""

from contextlib import suppress

import numpy as np

from fedlda.encoding.model import Decision
from fedlda.errors import Refusal
from fedlda.maths.arrays import Codes, Floats
from fedlda.maths.lda import Moments, discriminants
from fedlda.maths.validation import Gain
from fedlda.protocol.reduce import priors_of
from fedlda.report.scores import Outcomes, Scored


def partner_gains(held_out: Outcomes) -> list[Gain | None]:
    """The joint model against the other parts and the initiator's own model, weighed again.

    The new weights are fitted on these same rows, which errs a little against the partner.
    """
    parts, classes = held_out.parts, len(held_out.pooled.decision.priors)
    if len(parts) == 1:  # the initiator's own model is the training without it
        return [held_out.gain_over(held_out.alone)]
    own, gains = held_out.pooled.reduced - sum(parts), []
    for left_out in range(len(parts)):
        rest = np.hstack([own, held_out.alone.reduced, *parts[:left_out], *parts[left_out + 1 :]])
        gains.append(held_out.gain_over(_weighed_again(rest, held_out.labels, classes)))
    return gains


def _weighed_again(columns: Floats, labels: Codes, classes: int) -> Scored:
    """LDA on a few columns. Where that cannot be done, the priors alone decide."""
    spreads, counts = columns.std(axis=0), np.bincount(labels, minlength=classes)
    standard = (columns - columns.mean(axis=0)) / np.where(spreads > 1e-9, spreads, np.inf)
    sums = np.array([standard[labels == code].sum(axis=0) for code in range(classes)])
    scalings = np.zeros((columns.shape[1], 0))
    with suppress(Refusal):
        moments = Moments.from_sums(standard.T @ standard, sums, counts)
        scalings = discriminants(moments, None).scalings
    centroids = sums @ scalings / np.maximum(counts, 1)[:, None]
    decision = Decision(priors=priors_of(counts), centroids=centroids.tolist())
    return Scored(decision, standard @ scalings)
