"""The messages of format 1 that an auditor reads."""

from typing import Annotated

from msgspec import Meta

from fedlda.crypto.keys import commit
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.job import Job
from fedlda.wire import messages
from fedlda.wire.messages import Data, Message

Width = Annotated[int, Meta(ge=0, le=2000)]


class Shape(Message, frozen=True):
    width: Width
    rank: Width
    classes: Annotated[int, Meta(ge=0, le=100)]


class Opening(Message, frozen=True):
    position: Annotated[int, Meta(ge=0)]
    salt: bytes
    seed: bytes


class Sums(Message, frozen=True):
    factor: Annotated[float, Meta(ge=1, le=2.0**31)]
    checks: bytes
    row_products: list[bytes]
    label_products: list[bytes]
    counts: list[Annotated[int, Meta(ge=1, le=2**40)]]
    opening: Opening | None


class Contribution(Message, frozen=True):
    shapley: float
    share: float
    alone: float
    without: float


class Result(Message, frozen=True):
    scalings: bytes
    eigenvalues: list[float]
    explained_variance_ratio: list[float]
    shrinkage: float
    singular: bool
    contributions: list[Contribution]
    no_shares: str | None
    centroids_hash: bytes = b""
    working_hash: bytes = b""


class Centroids(Message, frozen=True):
    values: bytes


class Working(Message, frozen=True):
    scatter_digest: bytes
    contributions: list[Contribution]


class Salted(Message, frozen=True):
    salt: bytes
    body: bytes


def opened[Body](job: Job, kind: type[Body], digest: bytes, data: Data) -> Body:
    salted = messages.decode(data, Salted)
    if commit(kind.__name__.lower(), job.id, salted.salt, salted.body) != digest:
        raise BadPayload(Reason.RESULT, "the result that it sent does not match the posted hash")
    return messages.decode(salted.body, kind)
