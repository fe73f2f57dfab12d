"""Messages as bytes: MessagePack of declared types, and little-endian arrays of declared shapes."""

from math import prod
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fedlda.errors import BadPayload, Reason
from fedlda.maths.arrays import Flags, Floats, Ring

type Data = bytes | memoryview
Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]
MAX_FLOAT = 1e30


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    def __repr__(self) -> str:
        """Fields may be secret, and a traceback may be logged."""
        return f"<{type(self).__name__}>"


def encode(message: msgspec.Struct, bits: int = 64) -> bytes:
    """A matrix in it becomes its shape and its words, of so many `bits`."""
    return msgspec.msgpack.encode(message, enc_hook=lambda it: (it.shape, packed(it, bits)))


def decode[Decoded](data: Data, kind: type[Decoded], bits: int = 64) -> Decoded:
    def matrix(_: type, pair: object) -> Ring:
        shape, words = msgspec.convert(pair, tuple[list[int], bytes], builtin_types=(bytes,))
        return unpacked(words, bits).reshape(shape)

    try:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=matrix)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        # The library's words would quote the sender's bytes.
        raise BadPayload(Reason.MALFORMED, f"its {kind.__name__} message is malformed") from None


def view(array: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def packed(matrix: Ring, bits: int) -> memoryview:
    """Words shorter than 64 bits go in two runs: the low half of each, then the rest of each."""
    if bits == 64:
        return view(matrix)
    words = np.ascontiguousarray(matrix).reshape(-1)
    data = np.empty(len(words) * bits // 8, np.uint8)
    low, rest = _runs(data, bits)
    low[:], rest[:] = words, words.view("<u4")[1::2]
    return data.data


def unpacked(data: Data, bits: int) -> Ring:
    if bits == 64:
        return np.frombuffer(data, "<u8")
    low, rest = _runs(np.frombuffer(data, np.uint8), bits)
    words = low.astype("<u8")
    words.view("<u4")[1::2] = rest
    return words


def _runs(data: NDArray[np.uint8], bits: int) -> tuple[NDArray[Any], NDArray[Any]]:
    count = len(data.reshape(-1, bits // 8))
    return data[: 4 * count].view("<u4"), data[4 * count :].view(f"<u{bits // 8 - 4}")


def ring(data: Data, *shape: int) -> Ring:
    if len(data) != 8 * prod(shape):
        raise BadPayload(Reason.MALFORMED, "a matrix has the wrong shape")
    return np.frombuffer(data, "<u8").reshape(shape)


def floats(data: Data, *shape: int) -> Floats:
    values = ring(data, *shape).view("<f8")
    if not np.all(np.abs(values) < MAX_FLOAT):
        raise BadPayload(Reason.MALFORMED, "a matrix holds a number that is not finite")
    return values


def flags(data: Data, count: int) -> Flags:
    if len(data) != (count + 7) // 8:
        raise BadPayload(Reason.MALFORMED, "a list of marks has the wrong length")
    return np.unpackbits(np.frombuffer(data, np.uint8), count=count).view(bool)
