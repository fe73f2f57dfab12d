"""AES-CCM (RFC 3610) of many short rows at once, each bound to its tag.

A library call for each row would dominate a listing, so the blocks of all rows go through AES
together. A tag's first 13 bytes are the nonce, and its other 3 the associated data.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from fedlda.maths.arrays import Codes, Flags, Ring

MAC_BYTES = 8
_NONCE_BYTES = 13
_FIRST_FLAGS = 64 + 8 * (MAC_BYTES // 2 - 1) + 1  # there is associated data; lengths take 2 bytes
_CHUNK = 1 << 14


def seal(key: bytes, tags: Ring, plain: Codes) -> Codes:
    sealed = np.empty((len(plain), plain.shape[1] + MAC_BYTES), np.uint8)
    for start in range(0, len(plain), _CHUNK):
        cut = slice(start, start + _CHUNK)
        ccm = _Ccm(key, tags[cut], plain.shape[1])
        sealed[cut] = np.hstack([plain[cut] ^ ccm.stream, ccm.mac(plain[cut])])
    return sealed


def unseal(key: bytes, tags: Ring, sealed: Codes) -> tuple[Codes, Flags]:
    """Each row's plaintext, and whether it is authentic. One that is not is all zeros."""
    width = sealed.shape[1] - MAC_BYTES
    plain, sound = np.empty((len(sealed), width), np.uint8), np.empty(len(sealed), bool)
    for start in range(0, len(sealed), _CHUNK):
        cut = slice(start, start + _CHUNK)
        ccm = _Ccm(key, tags[cut], width)
        plain[cut] = sealed[cut, :width] ^ ccm.stream
        sound[cut] = (ccm.mac(plain[cut]) ^ sealed[cut, width:]).view(np.uint64)[:, 0] == 0
    return plain * sound[:, None], sound


class _Ccm:
    def __init__(self, key: bytes, tags: Ring, width: int) -> None:
        self._aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
        self._tags, self._width = np.ascontiguousarray(tags).view(np.uint8), width
        counters = range(1 + -(-width // 16))
        pads = np.hstack([self._encrypt(self._with_nonce(1, counter)) for counter in counters])
        self._mac_pad, self.stream = pads[:, :MAC_BYTES], pads[:, 16 : 16 + width]

    def mac(self, plain: Codes) -> Codes:
        state = self._encrypt(self._with_nonce(_FIRST_FLAGS, self._width))
        header = np.zeros((len(plain), 2 + 16 - _NONCE_BYTES), np.uint8)
        header[:, 1], header[:, 2:] = 16 - _NONCE_BYTES, self._tags[:, _NONCE_BYTES:]
        for block in (header, *(plain[:, at : at + 16] for at in range(0, self._width, 16))):
            state = state.copy()
            state[:, : block.shape[1]] ^= block
            state = self._encrypt(state)
        return state[:, :MAC_BYTES] ^ self._mac_pad

    def _with_nonce(self, flags: int, last: int) -> Codes:
        block = np.empty(self._tags.shape, np.uint8)
        block[:, 0], block[:, 1:14], block[:, 14:] = flags, self._tags[:, :13], divmod(last, 256)
        return block

    def _encrypt(self, blocks: Codes) -> Codes:
        return np.frombuffer(self._aes.update(blocks.tobytes()), np.uint8).reshape(blocks.shape)
