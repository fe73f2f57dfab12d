"""Phase Solve, last step: what each member is told of the solution, and how readers check it.

No message's size may depend on a label, since anyone can see it. So figures are floats, and
contributions that are withheld travel as zeros. In a protected job, the `Result` holds only what
follows from the noisy values, and salted hashes of the rest.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from fedlda.crypto.keys import commit
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.limits import MAX_TOTAL_WIDTH
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection
from fedlda.maths.shapley import NoShares
from fedlda.protocol import shares
from fedlda.protocol.own_weights import OwnWeights
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.solve import Solution
from fedlda.wire import messages
from fedlda.wire.messages import Key
from fedlda.wire.sections import Draft

_WITHHELD = (None, *NoShares)

Number = Annotated[float, Meta(ge=0, le=messages.MAX_FLOAT)]
Fraction = Annotated[float, Meta(ge=0, le=1)]


class Worth(messages.Message, frozen=True):
    figures: bytes  # a row for each party
    withheld: Annotated[int, Meta(ge=0, lt=len(_WITHHELD))]

    @classmethod
    def of(cls, job: Job, worth: Floats | NoShares) -> Worth:
        if isinstance(worth, NoShares):
            return cls(bytes(8 * shares.FIGURES * job.parties), _WITHHELD.index(worth))
        return cls(worth.tobytes(), 0)

    def read(self, job: Job) -> Floats | NoShares:
        figures = messages.floats(self.figures, job.parties, shares.FIGURES)
        return _WITHHELD[self.withheld] or figures


class Components(messages.Message, frozen=True):
    scalings: bytes
    eigenvalues: list[Number]
    explained_variance_ratio: list[Fraction]
    shrinkage: Fraction
    singular: bool
    noise_share: Fraction
    lost: Annotated[int, Meta(ge=0, le=MAX_TOTAL_WIDTH)]

    def weights(self, shapes: Shapes) -> Floats:
        return messages.floats(self.scalings, sum(shapes.widths), len(self.eigenvalues))

    def projection(self, shapes: Shapes, centroids: Floats) -> Projection:
        eigenvalues, ratios = np.array(self.eigenvalues), np.array(self.explained_variance_ratio)
        weights = self.weights(shapes)
        return Projection(weights, eigenvalues, ratios, centroids, self.shrinkage, self.singular)

    def check(self, shapes: Shapes) -> None:
        kept = self.weights(shapes).shape[1]
        if kept > shapes.components or len(self.explained_variance_ratio) != kept:
            raise BadPayload(Reason.RESULT, "its result does not fit the terms")


class Result(Components, frozen=True):
    """For every member."""

    worth: Worth
    coverage: list[Fraction]  # the weight on each party's share
    centroids_hash: bytes
    working_hash: bytes


class Centroids(messages.Message, frozen=True):
    """For the initiator."""

    values: bytes
    # A covariance of the reduced rows. In a protected job, it is that within a class. In an exact
    # job it is the whole one, if the job is joint, and otherwise zeros.
    spread: bytes
    scalings: bytes  # its own rows of W, which in a protected job come from its exact sums

    def read(self, shapes: Shapes, result: Result) -> OwnWeights:
        kept = len(result.eigenvalues)
        return OwnWeights(
            messages.floats(self.scalings, shapes.widths[INITIATOR], kept),
            messages.floats(self.values, shapes.classes, kept),
            messages.floats(self.spread, kept, kept),
        )


class Working(messages.Message, frozen=True):
    """For the auditor."""

    scatter_digest: bytes
    worth: Worth  # not rounded


class Salted(messages.Message, frozen=True):
    salt: Key
    body: bytes

    def digest(self, job: Job, kind: type) -> bytes:
        return commit(kind.__name__.lower(), job.id, self.salt, self.body)


def for_initiator(shapes: Shapes, solution: Solution, found: Projection) -> OwnWeights:
    if solution.own:
        return solution.own
    weights = found.scalings
    spread = weights.T @ solution.solved.total @ weights
    told = spread if shapes.terms.joint else np.zeros(spread.shape)
    return OwnWeights(weights[shapes.span(INITIATOR)], found.centroids, told)


def publish(me: Identity, shapes: Shapes, solution: Solution) -> Draft:
    job, found, sections = me.job, solution.projection, dict[str, bytes]()

    def salted(name: str, message: messages.Message) -> bytes:
        wrapped = Salted(me.key(f"{name} salt"), messages.encode(message))
        sections[name] = messages.encode(wrapped)
        return wrapped.digest(job, type(message))

    own = for_initiator(shapes, solution, found)
    centroids = Centroids(own.centroids.tobytes(), own.spread.tobytes(), own.scalings.tobytes())
    result = Result(
        found.scalings.tobytes(),
        found.eigenvalues.tolist(),
        found.ratios.tolist(),
        found.shrinkage,
        found.singular,
        min(max(solution.noise_share, 0.0), 1.0),
        solution.lost,
        Worth.of(job, shares.stated(job.terms, solution.worth)),
        list(solution.coverage),
        salted("centroids", centroids),
        salted("working", Working(solution.digest, Worth.of(job, solution.worth))),
    )
    result_hash = salted("result", result)
    return Draft(sections, (result_hash,))


def opened[Body](job: Job, kind: type[Body], digest: bytes, data: messages.Data) -> Body:
    salted = messages.decode(data, Salted)
    if salted.digest(job, kind) != digest:
        raise BadPayload(Reason.RESULT, "the result that it sent does not match the posted hash")
    return messages.decode(salted.body, kind)


def read_result(job: Job, shapes: Shapes, result_hash: bytes, data: messages.Data) -> Result:
    result = opened(job, Result, result_hash, data)
    result.check(shapes)
    result.worth.read(job)
    if len(result.coverage) != job.parties:
        raise BadPayload(Reason.RESULT, "its result does not fit the parties")
    return result


def read_centroids(job: Job, shapes: Shapes, result: Result, data: messages.Data) -> OwnWeights:
    return opened(job, Centroids, result.centroids_hash, data).read(shapes, result)


def read_working(job: Job, result: Result, data: messages.Data) -> Working:
    working = opened(job, Working, result.working_hash, data)
    working.worth.read(job)
    return working
