"""Reading a payload, in a fixed order: size, CID, manifest, key, block, and only then meaning."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedlda.crypto import cid
from fedlda.crypto.sealing import ContentKey
from fedlda.errors import BadPayload, Reason, blaming
from fedlda.jobs.history import Post
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.limits import MAX_ROWS
from fedlda.maths.arrays import Ring
from fedlda.store.blocks import BlockStore, Patience, fetch, label_of
from fedlda.wire import manifest, messages, sections
from fedlda.wire.manifest import BLOCK_BYTES, INDEX_BYTES, PAGE_LINKS, Layout, Link, Manifest

_LARGEST_STRIDE = 1 << 40  # Kubo cannot pin a manifest with a number beyond 64 bits


@dataclass(frozen=True)
class SectionReader:
    """Self-contained, so that it can go to a worker."""

    store: BlockStore
    patience: Patience
    sender: int
    key: ContentKey
    layout: Layout
    blocks: list[bytes]

    def read_into(self, segment: int, out: memoryview) -> None:
        with blaming(self.sender):
            for number, cut in self.layout.chunks(segment):
                sealed = fetch(self.store, self.blocks[number], BLOCK_BYTES, self.patience)
                self.key.open_into(number, sealed, out[cut])

    def row_block(self, number: int) -> Ring:
        data = np.empty(self.layout.length(number), np.uint8)
        self.read_into(number, data.data)
        return messages.unpacked(data.data, self.layout.bits).reshape(self.layout.width, -1)


class Payload:
    """Anyone can list a payload's blocks. Any fault in it is its sender's."""

    def __init__(
        self, store: BlockStore, job: Job, post: Post, patience: Patience, rows: int = MAX_ROWS
    ) -> None:
        self._store, self._job, self._post, self._patience = store, job, post, patience
        self._pinned = False
        with blaming(post.sender):
            if not cid.is_a(cid.DAG_CBOR, post.cid):
                raise BadPayload(Reason.MALFORMED, "what it posted is not a manifest's CID")
            self.manifest = self._index(post.cid, Manifest)
            sections.check_manifest(self.manifest, job.sections(post.phase, post.sender), rows)
            self.blocks = {
                name: self._list(section) for name, section in self.manifest.sections.items()
            }

    def _index[Meaning](self, name: bytes, kind: type[Meaning]) -> Meaning:
        return manifest.decode(fetch(self._store, name, INDEX_BYTES, self._patience), kind)

    def _list(self, section: manifest.Section) -> list[bytes]:
        if section.stride > _LARGEST_STRIDE:
            raise BadPayload(Reason.MALFORMED, "a section's stride is out of range")
        count = section.layout.blocks
        names, paged = manifest.targets(section.links, count)
        if not paged:
            return names
        blocks: list[bytes] = []
        for page in names:
            on_page = min(PAGE_LINKS, count - len(blocks))
            blocks += manifest.targets(self._index(page, list[Link]), on_page)[0]
        manifest.refuse_repeats(blocks)
        return blocks

    def pin(self) -> None:
        """Also the quick way to fetch from another node."""
        if not self._pinned:
            with blaming(self._post.sender):
                self._store.pin(self._post.cid, self._patience, label_of(self._job))
            self._pinned = True

    def stream(self, me: Identity, name: str, layout: Layout, pin: bool = True) -> SectionReader:
        post, section = self._post, self.manifest.sections[name]
        with blaming(post.sender):
            if section.layout != layout:
                raise BadPayload(Reason.MALFORMED, f"its {name} section has the wrong shape")
            context = sections.context(self._job, post.phase, post.sender, name)
            key = ContentKey.unwrap(
                dict(section.keys)[me.seat], me.private_key, context, section.key_hash
            )
        if pin:
            self.pin()
        return SectionReader(
            self._store, self._patience, post.sender, key, layout, self.blocks[name]
        )

    def read[Meaning](
        self, me: Identity, name: str, decode: Callable[[memoryview], Meaning], pin: bool = True
    ) -> Meaning:
        layout = Layout(self.manifest.sections[name].size)
        reader = self.stream(me, name, layout, pin)
        # Grown as blocks prove to exist: the size is only the sender's word.
        data, scratch = bytearray(), memoryview(bytearray(min(layout.stride, layout.size)))
        for segment in range(layout.segments):
            reader.read_into(segment, piece := scratch[: layout.length(segment)])
            data += piece
        with blaming(self._post.sender):
            return decode(memoryview(data))
