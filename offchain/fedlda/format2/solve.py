"""The result of a job of format 2, and the messages that held it."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from fedlda.encoding.features import FEW_ROWS
from fedlda.format2.damping import denoise
from fedlda.jobs.job import Job
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Moments
from fedlda.maths.shapley import NoShares, contributions
from fedlda.protocol import protection
from fedlda.protocol.publish import Components
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.solve import Solution, project
from fedlda.protocol.unmask import Scatter
from fedlda.wire import messages

_WITHHELD = (None, NoShares.TOO_FEW_ROWS, NoShares.CHANCE)


def solve(shapes: Shapes, scatter: Scatter, noise_seed: bytes) -> Solution:
    """Its contributions came from the exact sums, and had no weights."""
    terms, exact = shapes.terms, scatter.moments
    solved, noise_share = exact, 0.0
    if terms.epsilon is not None:
        solved, noise_share = denoise(protection.add_noise(scatter, terms.epsilon, noise_seed))
    every, projection = project(shapes, scatter, solved)
    return Solution(
        solved=solved,
        every=every,
        projection=projection,
        worth=contributions(exact if terms.epsilon is None else _pooled(scatter), shapes.widths),
        digest=scatter.digest,
        noise_share=round(noise_share, 2),
    )


def _pooled(scatter: Scatter) -> Moments:
    counts = scatter.counts
    joined = np.where(counts < FEW_ROWS, counts.argmax(), np.arange(len(counts)))
    merge = np.eye(len(counts), dtype=np.int64)[joined].T
    return replace(scatter, class_sums=merge @ scatter.class_sums, counts=merge @ counts).moments


class Worth(messages.Message, frozen=True):
    figures: bytes
    withheld: Annotated[int, Meta(ge=0, lt=len(_WITHHELD))]

    def read(self, job: Job) -> Floats | NoShares:
        figures = messages.floats(self.figures, job.parties, 4)
        return _WITHHELD[self.withheld] or figures


class Result(Components, frozen=True):
    worth: Worth
    centroids_hash: bytes
    working_hash: bytes


class Centroids(messages.Message, frozen=True):
    values: bytes
    spread: bytes
    worth: Worth


class Working(messages.Message, frozen=True):
    scatter_digest: bytes
    worth: Worth
