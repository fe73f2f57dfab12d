"""Phase Join: each member posts a key that is made for this job."""

from fedlda.crypto import sealing
from fedlda.errors import blaming
from fedlda.jobs.identity import Identity
from fedlda.wire.sections import Draft


def send_key(me: Identity) -> Draft:
    return Draft(words=(me.public_key,))


def check_keys(me: Identity, keys: list[bytes]) -> None:
    """Every member, after Join: nothing can be sealed to a degenerate key."""
    for seat, key in enumerate(keys):
        with blaming(seat):
            sealing.agree(me.private_key, key)
