"""AES-CCM (RFC 3610) of many short rows at once, each bound to its tag.

A library call for each row would dominate a listing, so the blocks of all rows go through AES
together. A tag's first 13 bytes are the nonce, and its other 3 the associated data.
"""

from math import ceil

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
        sealed[cut, :-MAC_BYTES] = plain[cut] ^ ccm.stream
        _macs(sealed)[cut] = ccm.mac(plain[cut])
    return sealed


def unseal(key: bytes, tags: Ring, sealed: Codes) -> tuple[Codes, Flags]:
    """Each row's plaintext, and whether it is authentic. One that is not is all zeros."""
    width = sealed.shape[1] - MAC_BYTES
    plain, sound = np.empty((len(sealed), width), np.uint8), np.empty(len(sealed), bool)
    for start in range(0, len(sealed), _CHUNK):
        cut = slice(start, start + _CHUNK)
        ccm = _Ccm(key, tags[cut], width)
        plain[cut] = sealed[cut, :width] ^ ccm.stream
        sound[cut] = ccm.mac(plain[cut]) == _macs(sealed)[cut]
    plain[~sound] = 0
    return plain, sound


def _macs(sealed: Codes) -> Ring:
    return sealed[:, -MAC_BYTES:].view(np.uint64)[:, 0]


class _Ccm:
    """Blocks are built as pairs of little-endian words, since NumPy is slow on short rows."""

    def __init__(self, key: bytes, tags: Ring, width: int) -> None:
        self._aes, self._width = Cipher(algorithms.AES(key), modes.ECB()).encryptor(), width
        low, high = tags.T
        self._nonce = np.empty(tags.shape, np.uint64)
        self._nonce[:, 0], self._nonce[:, 1] = low << 8, (low >> 56 | high << 8) & (1 << 48) - 1
        # The associated data follow their length.
        self._header = high >> 40 << 16 | (16 - _NONCE_BYTES) << 8
        self._blocks = 1 + ceil(width / 16)
        first, *pads = (self._encrypted_nonce(1, counter) for counter in range(self._blocks))
        self._mac_pad, self.stream = first[:, 0], np.hstack(pads).view(np.uint8)[:, :width]

    def mac(self, plain: Codes) -> Ring:
        padded = np.zeros((len(plain), 2 * self._blocks), np.uint64)  # the header, then the text
        padded[:, 0], padded.view(np.uint8)[:, 16 : 16 + self._width] = self._header, plain
        state = self._encrypted_nonce(_FIRST_FLAGS, self._width)
        for block in np.hsplit(padded, self._blocks):
            state = self._encrypt(state ^ block)
        mac: Ring = state[:, 0] ^ self._mac_pad
        return mac

    def _encrypted_nonce(self, flags: int, last: int) -> Ring:
        """The nonce between a byte of flags and two of `last`."""
        block = self._nonce.copy()
        block[:, 0] |= flags
        block[:, 1] |= int.from_bytes(last.to_bytes(2), "little") << 48
        return self._encrypt(block)

    def _encrypt(self, blocks: Ring) -> Ring:
        return np.frombuffer(self._aes.update(blocks.tobytes()), np.uint64).reshape(blocks.shape)
