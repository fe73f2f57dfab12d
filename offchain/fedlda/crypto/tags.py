"""Keyed 128-bit hashes of a whole column of IDs, and sets of them. Tags have shape (rows, 2)."""

from bisect import bisect_left

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from fedlda.maths.arrays import Flags, Indices, Ring

TAG_BYTES = 16
_CHUNK = 1 << 14


def cmac_all(key: bytes, data: bytes, lengths: Indices) -> Ring:
    """AES-CMAC (RFC 4493) of each of the messages that lie end to end in `data`.

    A library call per ID would dominate the job, so the chaining runs across all IDs at once.
    """
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    first = _double(int.from_bytes(aes.update(bytes(16))))
    # By the length of the last block: which of its bytes count, and its padding and subkey.
    kept = _words([b"\xff" * size + bytes(16 - size) for size in range(17)])
    padded = [(0x80 << 8 * (15 - size)) ^ _double(first) for size in range(16)]
    finish = _words([value.to_bytes(16) for value in (*padded, first)])

    buffer = np.frombuffer(data + bytes(16), np.uint8)
    windows = sliding_window_view(buffer, 16).view("V16")[:, 0]

    def blocks_at(offsets: Indices) -> Ring:
        return windows[offsets].view(np.uint64).reshape(-1, 2)

    def encrypt(blocks: Ring) -> Ring:
        return np.frombuffer(aes.update(blocks.tobytes()), np.uint64).reshape(-1, 2)

    starts = np.cumsum(lengths) - lengths
    leading = np.maximum(lengths - 1, 0) // 16
    state = np.zeros((len(lengths), 2), np.uint64)
    active = np.flatnonzero(leading)
    for number in range(leading.max(initial=0)):
        active = active[leading[active] > number]
        mixed = state.take(active, axis=0) ^ blocks_at(starts[active] + 16 * number)
        state.view("V16")[active] = encrypt(mixed).view("V16")
    tail = lengths - 16 * leading
    last = blocks_at(starts + 16 * leading) & kept.take(tail, axis=0)
    return encrypt(state ^ last ^ finish.take(tail, axis=0))


def _double(value: int) -> int:
    return (value << 1) ^ (0x1_0000_0000_0000_0000_0000_0000_0000_0087 if value >> 127 else 0)


def _words(blocks: list[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(blocks), np.uint64).reshape(-1, 2)


def sort_order(tags: Ring) -> Indices:
    # A plain sort is the quickest by far, so each row's number takes its tag's last few bits.
    row_bits = np.uint64((1 << len(tags).bit_length()) - 1)
    keys = tags[:, 0] & ~row_bits | np.arange(len(tags), dtype=np.uint64)
    keys.sort()
    order = (keys & row_bits).view(np.int64)
    ties = np.flatnonzero(keys[1:] ^ keys[:-1] <= row_bits)
    tied = np.union1d(ties, ties + 1)
    order[tied] = order[tied][np.lexsort(tags[order[tied]].T[::-1])]
    return order


def is_sorted_set(tags: Ring) -> bool:
    """Strictly increasing, with no three first words alike, which honest tags never have."""
    heads, tails = tags.T
    rising = (heads[1:] > heads[:-1]) | ((heads[1:] == heads[:-1]) & (tails[1:] > tails[:-1]))
    return bool(rising.all() and np.all(heads[2:] != heads[:-2]))


def locate(held: Ring, wanted: Ring) -> tuple[Indices, Flags]:
    """Where each wanted tag lies in the sorted set `held`, and whether it is there at all."""
    places, found = np.zeros(len(wanted), np.int32), np.zeros(len(wanted), bool)
    for start in range(0, len(wanted) if len(held) else 0, _CHUNK):
        cut = slice(start, start + _CHUNK)
        places[cut], found[cut] = _locate_few(held, wanted[cut])
    return places, found


def _locate_few(held: Ring, wanted: Ring) -> tuple[Indices, Flags]:
    # Wanted tags come sorted, so they lie in a stretch that is small enough for the cache.
    heads, firsts = held[:, 0], wanted[:, 0]
    low, high = bisect_left(heads, firsts.min()), bisect_left(heads, firsts.max())
    places = (low + np.searchsorted(heads[low:high], firsts)).clip(max=len(held) - 1)
    there = held.take(places, axis=0)
    same_head = there[:, 0] == wanted[:, 0]
    found = same_head & (there[:, 1] == wanted[:, 1])
    twins = np.flatnonzero(same_head & ~found)
    places[twins] = (places[twins] + 1).clip(max=len(held) - 1)
    found[twins] = np.all(held[places[twins]] == wanted[twins], axis=1)
    return places, found
