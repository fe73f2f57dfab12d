"""The requests and replies of a live job, which travel off the chain while it is in Match."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Meta
from msgspec.structs import replace

from fedlda.crypto.keys import commit, derive
from fedlda.crypto.sealing import agree
from fedlda.crypto.tags import TAG_BYTES
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.limits import MAX_REQUEST_ROWS
from fedlda.maths.arrays import Ring
from fedlda.wire import messages
from fedlda.wire.sections import Draft

NONCE_BYTES = 12
REQUEST_BYTES = TAG_BYTES * MAX_REQUEST_ROWS + 256  # at most, once sealed


class Request(messages.Message, frozen=True, array_like=True):
    """One with no tags asks only whether the job is open."""

    tags: Annotated[bytes, Meta(max_length=TAG_BYTES * MAX_REQUEST_ROWS)]
    closes: bool = False
    signature: Annotated[bytes, Meta(max_length=64)] = b""  # by the initiator's `Signer`

    def __post_init__(self) -> None:
        if len(self.tags) % TAG_BYTES or (self.closes and self.tags):
            raise ValueError("it holds something other than tags")

    def digest(self, job: Job) -> bytes:
        return commit("close" if self.closes else "ask", job.id, self.tags)

    def each(self) -> list[bytes]:
        return [self.tags[at : at + TAG_BYTES] for at in range(0, len(self.tags), TAG_BYTES)]


class Signer:
    """The initiator's key for one job's requests. Its account vouches for it, by a post in Tags.

    The account's own signatures would take several times as long as all the rest of an answer.
    """

    def __init__(self, me: Identity) -> None:
        self._job, self._key = me.job, Ed25519PrivateKey.from_private_bytes(me.key("requests"))

    def introduce(self) -> Draft:
        return Draft({"tags": b"", "signer": self._key.public_key().public_bytes_raw()})

    def sign(self, request: Request) -> Request:
        return replace(request, signature=self._key.sign(request.digest(self._job)))


def read_signer(data: messages.Data) -> Ed25519PublicKey:
    try:
        return Ed25519PublicKey.from_public_bytes(bytes(data))
    except ValueError:
        raise BadPayload(Reason.MALFORMED, "its key for requests is not an Ed25519 key") from None


def is_signed(job: Job, signer: Ed25519PublicKey, request: Request) -> bool:
    try:
        signer.verify(request.signature, request.digest(job))
    except InvalidSignature:
        return False
    return True


class Requests(messages.Message, frozen=True):
    """Those that asked about somebody new, in order, and any request to close."""

    signed: list[Request]


class Reply(messages.Message, frozen=True):
    answers: bytes | None  # None once the job is closed


def asked_in(requests: Iterable[Request]) -> Ring:
    """Each person once, in the order in which they were first asked about."""
    return as_tags(dict.fromkeys(tag for request in requests for tag in request.each()))


def as_tags(each: Iterable[bytes]) -> Ring:
    data = b"".join(each)
    return messages.ring(data, len(data) // TAG_BYTES, 2)


@dataclass(frozen=True)
class Channel:
    """Between the initiator and the coordinator. The other data parties could test a tag."""

    sending: AESGCM = field(repr=False)
    receiving: AESGCM = field(repr=False)

    @classmethod
    def of(cls, me: Identity, keys: list[bytes]) -> Channel:
        peer = me.job.coordinator if me.seat == INITIATOR else INITIATOR
        shared = agree(me.private_key, keys[peer])
        return cls(*(AESGCM(derive(shared, "live", me.job.id, seat)) for seat in (me.seat, peer)))

    def seal(self, nonce: bytes, message: Request | Reply, answering: bytes = b"") -> bytes:
        """A reply is bound to the sealed request that it is `answering`."""
        return nonce + self.sending.encrypt(nonce, messages.encode(message), answering)

    def open[Decoded](self, sealed: bytes, kind: type[Decoded], answering: bytes = b"") -> Decoded:
        try:
            plain = self.receiving.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], answering)
        except InvalidTag, ValueError:
            raise BadPayload(Reason.UNDECRYPTABLE, "a message fails to decrypt") from None
        return messages.decode(plain, kind)
