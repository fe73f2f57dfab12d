"""Sealing a payload into the store, block by block. The manifest is written last."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fedlda.crypto import cid
from fedlda.crypto.keys import KEY_BYTES
from fedlda.crypto.sealing import ContentKey
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import Phase
from fedlda.maths.arrays import Ring
from fedlda.store.blocks import BlockStore, Patience, put
from fedlda.wire import manifest, messages, sections
from fedlda.wire.manifest import Layout, Manifest, Section
from fedlda.wire.messages import Data


@dataclass(frozen=True)
class SectionWriter:
    """Small and self-contained, so that it can go to a worker."""

    store: BlockStore
    key: ContentKey
    layout: Layout

    def write(self, segment: int, data: memoryview) -> list[bytes]:
        sealed = (self.key.seal(number, data[cut]) for number, cut in self.layout.chunks(segment))
        return [put(self.store, cid.RAW, block) for block in sealed]

    def write_rows(self, number: int, row_block: Ring) -> list[bytes]:
        return self.write(number, messages.packed(row_block, self.layout.bits))


class PayloadWriter:
    """Content keys are fresh each time, so an attempt that is never released opens for nobody."""

    def __init__(
        self, store: BlockStore, me: Identity, phase: Phase, keys: Sequence[bytes]
    ) -> None:
        self._store, self._me, self._phase, self._keys = store, me, phase, keys
        self._sections: dict[str, Section] = {}

    def begin(self, name: str, layout: Layout) -> SectionWriter:
        context = sections.context(self._me.job, self._phase, self._me.seat, name)
        return SectionWriter(
            self._store, ContentKey(secrets.token_bytes(KEY_BYTES), context), layout
        )

    def end(self, name: str, writer: SectionWriter, written: Iterable[list[bytes]]) -> None:
        links, pages = manifest.paginate([block for blocks in written for block in blocks])
        for page in pages:
            put(self._store, cid.DAG_CBOR, page)
        readers = self._me.job.sections(self._phase, self._me.seat)[name].readers
        wrapped = [(seat, writer.key.wrap(self._keys[seat])) for seat in readers]
        layout = writer.layout
        self._sections[name] = Section(
            layout.size, layout.stride, writer.key.digest, wrapped, links
        )

    def add(self, name: str, message: Data) -> None:
        writer, data = self.begin(name, Layout(len(message))), memoryview(message)
        stride, segments = writer.layout.stride, range(writer.layout.segments)
        self.end(name, writer, (writer.write(i, data[i * stride :][:stride]) for i in segments))

    def finish(self) -> bytes:
        """The manifest, which alone holds the wrapped keys; empty if the post has no payload."""
        return manifest.encode(Manifest(1, self._sections)) if self._sections else b""


def release(store: BlockStore, finished: bytes, patience: Patience, *, label: str = "") -> bytes:
    """Store a manifest, and give its CID. From here on its readers can open the payload.

    Our own blocks need no `patience`: one that is lost raises `Lost` at once.
    """
    if not finished:
        return b""
    root = cid.of(cid.DAG_CBOR, finished)
    store.keep(root, finished, label)
    return root
