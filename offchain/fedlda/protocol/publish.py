"""Phase Solve, last step: what each member is told of the solution, and how readers check it.

No message's size may depend on a label, since anyone can see it. So figures are floats, and
contributions that are withheld travel as zeros.
"""

from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta

from fedlda.crypto.keys import commit
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_TOTAL_WIDTH
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection
from fedlda.maths.shapley import SHARE, NoShares
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.solve import Solution
from fedlda.wire import messages
from fedlda.wire.messages import Key
from fedlda.wire.sections import Draft

DECIMALS = 3  # of the contributions that data parties get: more would say more about the labels
_WITHHELD = (None, *NoShares)

Number = Annotated[float, Meta(ge=0, le=messages.MAX_FLOAT)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Body = TypeVar("Body")


class Worth(messages.Message, frozen=True):
    figures: bytes  # a row of four for each party
    withheld: Annotated[int, Meta(ge=0, lt=len(_WITHHELD))]

    @classmethod
    def of(cls, job: Job, worth: Floats | NoShares) -> "Worth":
        if isinstance(worth, NoShares):
            return cls(bytes(32 * job.parties), _WITHHELD.index(worth))
        return cls(worth.tobytes(), 0)

    def read(self, job: Job) -> Floats | NoShares:
        figures = messages.floats(self.figures, job.parties, 4)
        return _WITHHELD[self.withheld] or figures


class Result(messages.Message, frozen=True):
    """For every member."""

    scalings: bytes
    eigenvalues: list[Number]
    explained_variance_ratio: list[Fraction]
    shrinkage: Fraction
    singular: bool
    noise_share: Fraction
    lost: Annotated[int, Meta(ge=0, le=MAX_TOTAL_WIDTH)]
    worth: Worth
    centroids_hash: bytes
    working_hash: bytes

    def weights(self, shapes: Shapes) -> Floats:
        return messages.floats(self.scalings, sum(shapes.widths), len(self.eigenvalues))

    def projection(self, shapes: Shapes, centroids: "Centroids") -> Projection:
        figures = np.array(self.eigenvalues), np.array(self.explained_variance_ratio)
        means = centroids.means(shapes, self)
        return Projection(self.weights(shapes), *figures, means, self.shrinkage, self.singular)


class Centroids(messages.Message, frozen=True):
    """For the initiator."""

    values: bytes
    spread: bytes  # in a joint job, where it gets the reduced rows anyway; else zeros
    worth: Worth

    def means(self, shapes: Shapes, result: Result) -> Floats:
        return messages.floats(self.values, shapes.classes, len(result.eigenvalues))

    def covariance(self, result: Result) -> Floats:
        return messages.floats(self.spread, *[len(result.eigenvalues)] * 2)


class Working(messages.Message, frozen=True):
    """For the auditor: what the data parties may not see in full."""

    scatter_digest: bytes
    worth: Worth


class Salted(messages.Message, frozen=True):
    salt: Key
    body: bytes

    def digest(self, job: Job, kind: type) -> bytes:
        return commit(kind.__name__.lower(), job.id, self.salt, self.body)


def for_participants(terms: Terms, worth: Floats | NoShares) -> tuple[Floats | NoShares, int]:
    """What they may know of the contributions, and to how many decimals."""
    if terms.epsilon is None or isinstance(worth, NoShares):
        return worth, DECIMALS
    shares = np.zeros(worth.shape)
    shares[:, SHARE] = worth[:, SHARE].clip(-1, 2)  # so that a share holds only a few bits
    return shares, 2


def covariance_rounding(terms: Terms) -> float:
    """Relative to the two deviations. Exact figures would undo the rounding of the parts."""
    return 0 if terms.epsilon is None else 2.0**-10


def _told_covariance(terms: Terms, covariance: Floats) -> Floats:
    if not terms.joint:
        return np.zeros(covariance.shape)
    if not (rounding := covariance_rounding(terms)):
        return covariance
    powers = 2 ** np.floor(np.log2(np.diag(covariance).clip(1e-30)) / 2)
    step = rounding * np.outer(powers, powers)
    told: Floats = np.round(covariance / step) * step
    return told


def publish(me: Identity, solution: Solution) -> Draft:
    job, found, sections = me.job, solution.projection, dict[str, bytes]()

    def salted(name: str, message: messages.Message) -> bytes:
        wrapped = Salted(me.key(f"{name} salt"), messages.encode(message))
        sections[name] = messages.encode(wrapped)
        return wrapped.digest(job, type(message))

    def rounded(worth: Floats | NoShares, decimals: int) -> Worth:
        return Worth.of(job, worth if isinstance(worth, NoShares) else worth.round(decimals) + 0.0)

    spread = _told_covariance(job.terms, solution.covariance(found.scalings))
    for_initiator = found.centroids.tobytes(), spread.tobytes(), rounded(solution.worth, DECIMALS)
    result = Result(
        found.scalings.tobytes(),
        found.eigenvalues.tolist(),
        found.ratios.tolist(),
        found.shrinkage,
        found.singular,
        min(max(solution.noise_share, 0.0), 1.0),
        solution.lost,
        rounded(*for_participants(job.terms, solution.worth)),
        salted("centroids", Centroids(*for_initiator)),
        salted("working", Working(solution.digest, Worth.of(job, solution.worth))),
    )
    result_hash = salted("result", result)
    return Draft(sections, (result_hash,))


def _opened(job: Job, kind: type[Body], digest: bytes, data: messages.Data) -> Body:
    salted = messages.decode(data, Salted)
    if salted.digest(job, kind) != digest:
        raise BadPayload(Reason.RESULT, "the result that it sent does not match the posted hash")
    return messages.decode(salted.body, kind)


def read_result(job: Job, shapes: Shapes, result_hash: bytes, data: messages.Data) -> Result:
    result = _opened(job, Result, result_hash, data)
    result.weights(shapes), result.worth.read(job)
    kept, most = len(result.eigenvalues), job.terms.components or shapes.classes - 1
    if kept > most or len(result.explained_variance_ratio) != kept:
        raise BadPayload(Reason.RESULT, "its result does not fit the terms")
    return result


def read_centroids(job: Job, shapes: Shapes, result: Result, data: messages.Data) -> Centroids:
    centroids = _opened(job, Centroids, result.centroids_hash, data)
    centroids.means(shapes, result), centroids.covariance(result), centroids.worth.read(job)
    return centroids


def read_working(job: Job, result: Result, data: messages.Data) -> Working:
    working = _opened(job, Working, result.working_hash, data)
    working.worth.read(job)
    return working
