"""A payload's table of contents, in canonical DAG-CBOR, and how sections are cut into blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import cbor2
import msgspec

from fedlda.crypto import cid
from fedlda.crypto.sealing import OVERHEAD
from fedlda.errors import BadPayload, Reason

BLOCK_BYTES = 1 << 20  # what every IPFS node will pass on
CHUNK_BYTES = BLOCK_BYTES - OVERHEAD
BLOCK_ROWS = 3600  # a matrix travels in row blocks; 58 columns of 40 bits fill a chunk
INDEX_BYTES = 1 << 18
PAGE_LINKS = 1024  # more links than this go into pages, which the manifest links to


class Link:
    def __init__(self, target: bytes) -> None:
        self.target = target


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    size: Annotated[int, msgspec.Meta(ge=0)]
    stride: Annotated[int, msgspec.Meta(ge=8 * BLOCK_ROWS)]
    key_hash: bytes
    keys: list[tuple[int, bytes]]  # each reader's seat, and the content key wrapped for it
    links: list[Link]

    @property
    def layout(self) -> Layout:
        return Layout(self.size, self.stride)


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: Literal[1]  # of this container, which jobs of every format share
    sections: dict[str, Section] = msgspec.field(name="parts")


@dataclass(frozen=True)
class Layout:
    """`size` bytes in segments of `stride`, each of which starts a new block."""

    size: int
    stride: int = CHUNK_BYTES
    bits: int = field(default=64, compare=False)  # of a matrix's words; the manifest does not say

    @classmethod
    def of_matrix(cls, rows: int, width: int, bits: int = 64) -> Layout:
        return cls(bits // 8 * rows * width, bits // 8 * BLOCK_ROWS * width, bits)

    @property
    def width(self) -> int:
        """Of a matrix."""
        return self.stride // (self.bits // 8 * BLOCK_ROWS)

    @property
    def segments(self) -> int:
        return _ceiling(self.size, self.stride)

    @property
    def blocks(self) -> int:
        whole, rest = divmod(self.size, self.stride)
        return whole * _ceiling(self.stride, CHUNK_BYTES) + _ceiling(rest, CHUNK_BYTES)

    def length(self, segment: int) -> int:
        return min(self.stride, self.size - segment * self.stride)

    def chunks(self, segment: int) -> list[tuple[int, slice]]:
        """The number of each of a segment's blocks, and the bytes of the segment that it holds."""
        first = segment * _ceiling(self.stride, CHUNK_BYTES)
        starts = range(0, self.length(segment), CHUNK_BYTES)
        return [(first + i, slice(start, start + CHUNK_BYTES)) for i, start in enumerate(starts)]


def _ceiling(size: int, step: int) -> int:
    return -(-size // step)


def encode(index: Manifest | list[Link]) -> bytes:
    plain = msgspec.to_builtins(index, builtin_types=(bytes, Link))
    return cbor2.dumps(
        plain, canonical=True, default=lambda out, link: out.encode(cid.as_link(link.target))
    )


def decode[Decoded](block: bytes, kind: type[Decoded]) -> Decoded:
    try:
        plain = cbor2.loads(
            block,
            max_depth=8,
            allow_indefinite=False,
            strict_hashable_types=True,
            value_sharing=False,
        )
        index: Any = msgspec.convert(plain, kind, builtin_types=(bytes,), dec_hook=_link)
    except cbor2.CBORError, msgspec.ValidationError, ValueError:
        raise BadPayload(Reason.MALFORMED, "a manifest does not follow format 1") from None
    if encode(index) != block:
        raise BadPayload(Reason.MALFORMED, "a manifest is not in canonical form")
    decoded: Decoded = index
    return decoded


def _link(_: type, tag: object) -> Link:
    return Link(cid.from_link(tag))


def paginate(blocks: Sequence[bytes]) -> tuple[list[Link], list[bytes]]:
    """The links for a section's entry, and the pages that they lead to, if it needs any."""
    links = [Link(block) for block in blocks]
    if len(links) <= PAGE_LINKS:
        return links, []
    pages = [encode(links[at : at + PAGE_LINKS]) for at in range(0, len(links), PAGE_LINKS)]
    return [Link(cid.of(cid.DAG_CBOR, page)) for page in pages], pages


def targets(links: Sequence[Link], blocks: int) -> tuple[list[bytes], bool]:
    """The CIDs in links that are to cover `blocks` blocks, and whether they are pages."""
    paged = blocks > PAGE_LINKS
    kind, count = (cid.DAG_CBOR, _ceiling(blocks, PAGE_LINKS)) if paged else (cid.RAW, blocks)
    if len(links) != count or not all(cid.is_a(kind, link.target) for link in links):
        raise BadPayload(Reason.MALFORMED, "a section's links do not fit its size")
    names = [link.target for link in links]
    refuse_repeats(names)
    return names, paged


def refuse_repeats(names: Sequence[bytes]) -> None:
    """Sealed blocks all differ. Repeats would let a small payload cost its readers any time."""
    if len(set(names)) < len(names):
        raise BadPayload(Reason.MALFORMED, "a section links to one block twice")
