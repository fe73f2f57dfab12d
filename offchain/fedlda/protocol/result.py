"""Phase Solve, second half: the result, how it is published, and how readers check it."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta
from msgspec.structs import astuple, replace

from fedlda.crypto.keys import commit
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection, discriminants
from fedlda.maths.shapley import NoShares, contributions
from fedlda.protocol.shapes import Shapes
from fedlda.protocol.unmask import Scatter
from fedlda.wire import messages
from fedlda.wire.messages import Key
from fedlda.wire.sections import Draft

DECIMALS = 3  # of the contributions that data parties get: more would say more about the labels

Number = Annotated[float, Meta(ge=-messages.MAX_FLOAT, le=messages.MAX_FLOAT)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Body = TypeVar("Body")


class Contribution(messages.Message, frozen=True):
    shapley: Number
    share: Number
    alone: Number
    without: Number


class Result(messages.Message, frozen=True):
    scalings: bytes
    eigenvalues: list[Number]
    explained_variance_ratio: list[Fraction]
    shrinkage: Fraction
    singular: bool
    contributions: list[Contribution]
    no_shares: NoShares | None
    centroids_hash: bytes = b""
    working_hash: bytes = b""

    def weights(self, shapes: Shapes) -> Floats:
        return messages.floats(self.scalings, sum(shapes.widths), len(self.eigenvalues))


class Centroids(messages.Message, frozen=True):
    values: bytes


class Working(messages.Message, frozen=True):
    """For the auditor: what the data parties may not see in full."""

    scatter_digest: bytes
    contributions: list[Contribution]


class Salted(messages.Message, frozen=True):
    salt: Key
    body: bytes

    def digest(self, job: Job, kind: type) -> bytes:
        return commit(kind.__name__.lower(), job.id, self.salt, self.body)


@dataclass(frozen=True, repr=False)
class Solution:
    result: Result
    centroids: Floats
    working: Working

    def projection(self, shapes: Shapes) -> Projection:
        result = self.result
        figures = np.array(result.eigenvalues), np.array(result.explained_variance_ratio)
        return Projection(
            result.weights(shapes), *figures, self.centroids, result.shrinkage, result.singular
        )

    def worth(self, rows: list[Contribution]) -> Floats | NoShares:
        return self.result.no_shares or np.array(list(map(astuple, rows)))


def solve(job: Job, shapes: Shapes, scatter: Scatter) -> Solution:
    terms, moments = job.terms, scatter.moments
    found = discriminants(moments, terms.shrinkage, scatter.standardising)
    kept = found.keeping(moments, terms.components, terms.min_eigenvalue)
    worth = contributions(moments, shapes.widths)
    exact = [] if isinstance(worth, NoShares) else [Contribution(*row) for row in worth.tolist()]
    result = Result(
        kept.scalings.tobytes(),
        kept.eigenvalues.tolist(),
        kept.ratios.tolist(),
        found.shrinkage,
        found.singular,
        [Contribution(*(round(value, DECIMALS) + 0.0 for value in astuple(row))) for row in exact],
        worth if isinstance(worth, NoShares) else None,
    )
    return Solution(result, kept.centroids, Working(scatter.digest, exact))


def publish(me: Identity, solution: Solution) -> Draft:
    def salted(name: str, message: messages.Message) -> bytes:
        parts[name] = Salted(me.key(f"{name} salt"), messages.encode(message))
        return parts[name].digest(me.job, type(message))

    parts: dict[str, Salted] = {}
    result = replace(
        solution.result,
        centroids_hash=salted("centroids", Centroids(solution.centroids.tobytes())),
        working_hash=salted("working", solution.working),
    )
    result_hash = salted("result", result)
    return Draft({name: messages.encode(part) for name, part in parts.items()}, (result_hash,))


def _opened(job: Job, kind: type[Body], digest: bytes, data: messages.Data) -> Body:
    salted = messages.decode(data, Salted)
    if salted.digest(job, kind) != digest:
        raise BadPayload(Reason.RESULT, "the result that it sent does not match the posted hash")
    return messages.decode(salted.body, kind)


def read_result(job: Job, shapes: Shapes, result_hash: bytes, data: messages.Data) -> Result:
    result = _opened(job, Result, result_hash, data)
    result.weights(shapes)
    kept = len(result.eigenvalues)
    if (
        kept > (job.terms.components or shapes.classes - 1)
        or len(result.explained_variance_ratio) != kept
        or len(result.contributions) != (0 if result.no_shares else job.parties)
    ):
        raise BadPayload(Reason.RESULT, "its result does not fit the terms")
    return result


def read_centroids(job: Job, shapes: Shapes, result: Result, data: messages.Data) -> Floats:
    values = _opened(job, Centroids, result.centroids_hash, data).values
    return messages.floats(values, shapes.classes, len(result.eigenvalues))


def read_working(job: Job, result: Result, data: messages.Data) -> Working:
    return _opened(job, Working, result.working_hash, data)
