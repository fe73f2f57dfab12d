"""Encryption of one part of a payload: HPKE for its content key, AES-GCM for its blocks."""

from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedlda.crypto.keys import KEY_BYTES, commit
from fedlda.errors import BadPayload, Reason

OVERHEAD = 16
_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def public_key(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def agree(private: bytes, public: bytes) -> bytes:
    try:
        peer = X25519PublicKey.from_public_bytes(public)
        return X25519PrivateKey.from_private_bytes(private).exchange(peer)
    except ValueError:
        raise BadPayload(Reason.MALFORMED, "its key is not a usable X25519 key") from None


@dataclass(frozen=True)
class ContentKey:
    key: bytes = field(repr=False)
    context: bytes  # names the job, phase, sender and part

    @property
    def digest(self) -> bytes:
        """GCM does not commit to its key. This does, so all recipients read the same bytes."""
        return commit("content key", self.context, self.key)

    def wrap(self, recipient: bytes) -> bytes:
        return _HPKE.encrypt(self.key, X25519PublicKey.from_public_bytes(recipient), self.context)

    @classmethod
    def unwrap(cls, wrapped: bytes, private: bytes, context: bytes, digest: bytes) -> ContentKey:
        try:
            key = _HPKE.decrypt(wrapped, X25519PrivateKey.from_private_bytes(private), context)
        except InvalidTag, ValueError:
            raise BadPayload(
                Reason.UNDECRYPTABLE, "a payload was not sealed for this job, phase and reader"
            ) from None
        opened = cls(key, context)
        if len(key) != KEY_BYTES or opened.digest != digest:
            raise BadPayload(Reason.UNDECRYPTABLE, "a content key is not the one in its header")
        return opened

    def seal(self, number: int, plain: memoryview) -> bytes:
        return AESGCM(self.key).encrypt(number.to_bytes(12), plain, self.context)

    def open_into(self, number: int, sealed: bytes, out: memoryview) -> None:
        if len(sealed) != len(out) + OVERHEAD:
            raise BadPayload(Reason.MALFORMED, "a block has the wrong length")
        try:
            AESGCM(self.key).decrypt_into(number.to_bytes(12), sealed, self.context, out)
        except InvalidTag:
            raise BadPayload(Reason.UNDECRYPTABLE, "a block fails to decrypt") from None
