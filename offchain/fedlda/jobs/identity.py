"""A member in one job, and the secrets that derive from the one it stores."""

from dataclasses import dataclass, field

from fedlda.crypto import sealing
from fedlda.crypto.keys import derive
from fedlda.jobs.job import Job


@dataclass(frozen=True)
class Identity:
    job: Job
    seat: int
    secret: bytes = field(repr=False)

    def key(self, purpose: str) -> bytes:
        return derive(self.secret, purpose, self.job.id, self.seat)

    @property
    def private_key(self) -> bytes:
        return self.key("x25519")

    @property
    def public_key(self) -> bytes:
        return sealing.public_key(self.private_key)
