"""Derived keys, commitments, and the expansion of a key into random matrices."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import accumulate

import cbor2
import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedlda.maths.arrays import Floats, Ring

KEY_BYTES = 32
_FRAMING = "fedlda/1"  # names this encoding; the version of a job goes into its `id`
_ZEROS = memoryview(bytes(1 << 20))

type Field = bytes | memoryview | int | str  # a memoryview must be of single bytes


def _framed(purpose: str, fields: Sequence[Field]) -> Iterator[bytes | memoryview]:
    for field in (_FRAMING, purpose, *fields):
        data = field if isinstance(field, bytes | memoryview) else str(field).encode()
        yield len(data).to_bytes(8)
        yield data


def frame(purpose: str, *fields: Field) -> bytes:
    """The one encoding of a labelled list: no two lists give the same bytes."""
    return b"".join(_framed(purpose, fields))


def commit(purpose: str, *fields: Field) -> bytes:
    """The hash of `frame`, without a copy of a large field."""
    hasher = hashlib.sha256()
    for part in _framed(purpose, fields):
        hasher.update(part)
    return hasher.digest()


def commit_document(purpose: str, plain: object) -> bytes:
    """To what a JSON document says, however it is laid out."""
    return commit(purpose, cbor2.dumps(plain, canonical=True))


def derive(secret: bytes, purpose: str, *fields: Field) -> bytes:
    return HKDF(hashes.SHA256(), KEY_BYTES, None, frame(purpose, *fields)).derive(secret)


def expand(key: bytes, shape: tuple[int, ...], block: int = 0) -> Ring:
    """Uniform ring elements from AES-CTR. Each `block` is a separate stretch of the stream."""
    out = np.empty(shape, np.uint64)
    _fill(out, key, block)
    return out


def expand_side_by_side(
    keys: Sequence[bytes], widths: Sequence[int], rows: int, block: int
) -> Ring:
    """As `expand` of each key to (width, rows), stacked."""
    out = np.empty((sum(widths), rows), np.uint64)
    for key, width, end in zip(keys, widths, accumulate(widths), strict=True):
        _fill(out[end - width : end], key, block)
    return out


def _fill(out: Ring, key: bytes, block: int) -> None:
    cipher = Cipher(algorithms.AES(key), modes.CTR((block << 64).to_bytes(16))).encryptor()
    target = out.reshape(-1).view(np.uint8).data
    for start in range(0, len(target), len(_ZEROS)):
        cipher.update_into(_ZEROS[: len(target) - start], target[start:])


def gaussian(key: bytes, shape: tuple[int, ...], block: int = 0) -> Floats:
    """Independent standard normal numbers, by Box and Muller's method."""
    radius, angle = ((expand(key, (2, *shape), block) >> np.uint64(12)) + 0.5) / 2.0**52
    drawn: Floats = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return drawn


def rotation(key: bytes, axes: Floats) -> Floats:
    """A uniformly random orthogonal matrix, for coordinates along the orthonormal `axes`.

    Rotated rows do not depend on which axes of the same space a solver happened to give.
    """
    orthogonal, triangle = np.linalg.qr(axes.T @ gaussian(key, axes.shape))
    # QR's own choice of signs is biased.
    uniform: Floats = (orthogonal * np.sign(np.diag(triangle))).T
    return uniform
