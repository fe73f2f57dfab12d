"""Phase Solve, second half: the result, how it is published, and how readers check it."""

from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
from msgspec import Meta
from msgspec.structs import astuple, replace

from fedlda.crypto.keys import commit
from fedlda.errors import BadPayload, Reason, Refusal
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Moments, discriminants
from fedlda.maths.shapley import NoShares, contributions
from fedlda.protocol.labels import Key, Shapes
from fedlda.protocol.unmask import Scatter
from fedlda.wire import messages
from fedlda.wire.sections import Draft

DECIMALS = 3  # of the contributions that data parties get: more would say more about the labels
TOLERANCE = 1e-5  # between two machines' results, relative to a component's spread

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


def solve(job: Job, shapes: Shapes, scatter: Scatter) -> Solution:
    terms, moments = job.terms, scatter.moments
    found = discriminants(moments, terms.shrinkage)
    eigenvalues = found.eigenvalues
    kept = np.count_nonzero(eigenvalues[: terms.components] > (terms.min_eigenvalue or 0))
    if len(eigenvalues) and not kept:
        raise Refusal(
            Reason.COMPONENTS,
            f"No eigenvalue is above {terms.min_eigenvalue:g}; the best is {eigenvalues[0]:.4g}.",
            "Lower `min_eigenvalue`.",
        )
    worth = contributions(moments, shapes.widths)
    exact = []
    if not isinstance(worth, NoShares):
        table = [worth.shapley, worth.shapley / worth.shapley.sum(), worth.alone, worth.without]
        exact = [Contribution(*row) for row in np.transpose(table).tolist()]
    scalings = found.scalings[:, :kept]
    result = Result(
        scalings.tobytes(),
        eigenvalues[:kept].tolist(),
        (eigenvalues[:kept] / eigenvalues.sum()).tolist(),
        found.shrinkage,
        found.singular,
        [Contribution(*(round(value, DECIMALS) + 0.0 for value in astuple(row))) for row in exact],
        worth if isinstance(worth, NoShares) else None,
    )
    return Solution(result, moments.means @ scalings, Working(scatter.digest, exact))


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


def projections_agree(shapes: Shapes, moments: Moments, ours: Solution, theirs: Solution) -> bool:
    """Auditor: the published W gives the rows the values that ours does, and the rest follows."""
    mine, other = ours.result, theirs.result
    if (len(mine.eigenvalues), mine.singular) != (len(other.eigenvalues), other.singular):
        return False
    weights, gap = mine.weights(shapes), other.weights(shapes) - mine.weights(shapes)
    spread = np.sum(weights * (moments.total @ weights), axis=0)
    figures = [[*r.eigenvalues, *r.explained_variance_ratio, r.shrinkage] for r in (mine, other)]
    return bool(
        np.all(np.sum(gap * (moments.total @ gap), axis=0) <= TOLERANCE**2 * spread)
        # Weight on a direction with no variance would show only on new rows.
        and np.all(np.linalg.norm(gap, axis=0) <= 100 * TOLERANCE * np.linalg.norm(weights, axis=0))
        and np.all(np.abs(ours.centroids - theirs.centroids) <= TOLERANCE * np.sqrt(spread))
        and np.allclose(figures[0], figures[1], rtol=TOLERANCE, atol=1e-12)
    )


def contributions_agree(ours: Solution, theirs: Solution) -> bool:
    def near(published: list[Contribution], slack: float) -> bool:
        exact, given = ([astuple(row) for row in rows] for rows in (recomputed, published))
        return len(exact) == len(given) and np.allclose(exact, given, rtol=0, atol=slack)

    recomputed = ours.working.contributions
    return (
        ours.result.no_shares == theirs.result.no_shares
        and near(theirs.working.contributions, TOLERANCE)
        and near(theirs.result.contributions, TOLERANCE + 0.5 * 10**-DECIMALS)
    )
