"""A Kubo node as a block store. Every pin carries a label that names its job."""

import time
from collections.abc import Generator, Iterable
from contextlib import closing
from copy import copy
from functools import partial

from fedlda.crypto import cid
from fedlda.errors import ServiceError
from fedlda.jobs.history import History
from fedlda.store.api import OUTAGE_SECONDS, Api, Outage, Trouble
from fedlda.store.blocks import Lost, Patience, label_of, missing
from fedlda.store.endpoint import API_PATH, endpoint_of
from fedlda.store.transfer import LARGEST_BLOCK
from fedlda.store.watch import TRIES, Watch

_CHECK_SECONDS = 5  # a wrong address should not take long to show
_REPORT_SECONDS = 2  # Kubo reports on a pin twice a second, and our probes take a little more
_READINGS = 3  # of the same wrong bytes, before we believe that they are what the node holds
_ABSENT = ("not found", "could not find")


class KuboStore:
    """Holds no connection, so it is safe to share between threads and to send to a worker."""

    def __init__(self, address: str, authorization: str | None = None) -> None:
        endpoint = endpoint_of(address, authorization)
        self._api = Api(endpoint)
        self._hold: str | None = None
        # For a file that may be passed on: empty if it needs a path, which may be a key.
        self.address = endpoint.multiaddress if endpoint.path == API_PATH else ""

    def check(self) -> KuboStore:
        self._api.persist(lambda: self._api.ask("version", wait=_CHECK_SECONDS), _CHECK_SECONDS)
        return self

    def holding(self, label: str) -> KuboStore:
        held = copy(self)
        held._hold = label
        return held

    def let_go(self, label: str) -> None:
        held = self._pins("direct", label)
        self._remove(name for name, given in held.items() if given == label)

    def put(self, name: bytes, block: bytes) -> None:
        def attempt() -> None:
            self._api.upload(name, block)
            # Pinning fails if a collection came in between, and then we try again.
            if self._hold is not None and self._label_on(name) is None:
                options = {"offline": "true", "recursive": "false", "name": self._hold}
                self._api.ask("pin/add", cid.text(name), wait=OUTAGE_SECONDS, **options)

        self._api.persist(attempt)

    def get(self, name: bytes, cap: int, patience: Patience) -> bytes:
        search = patience.block / TRIES
        watch, readings = Watch(self._api, name, patience, search), list[bytes]()

        def attempt() -> bytes:
            while (block := self._search(name, search)) is None:
                watch.stalled()
            if len(block) > LARGEST_BLOCK or (found := cid.of(cid.kind_of(name), block)) == name:
                return block[: cap + 1]
            readings.append(found)
            if readings.count(found) >= _READINGS:
                raise self._damaged(name)
            raise Trouble("it cut a block short")

        return watch.keep_trying(attempt)

    def _search(self, name: bytes, seconds: float) -> bytes | None:
        try:
            return self._api.download(name, seconds)
        except Trouble as trouble:
            if trouble.mentions(*_ABSENT):  # a node that is offline says so at once
                time.sleep(seconds)
            elif not trouble.mentions("deadline exceeded"):
                raise
        return None

    def _damaged(self, name: bytes) -> ServiceError:
        """Kubo checks each block as it arrives, so a wrong one is never the sender's doing."""
        block = cid.text(name)
        return ServiceError(
            f"Block {block} is damaged on {self._api.title}.",
            f"If another node has it, 'ipfs pin rm' what 'ipfs pin ls {block}' names, and "
            f"'ipfs block rm {block}'. Then run again.",
        )

    def pin(self, root: bytes, patience: Patience, label: str = "") -> None:
        watch, most = Watch(self._api, root, patience, _REPORT_SECONDS), 0

        def follow() -> bool:
            """Gives up early in a stall: Kubo is slow to ask its peers for a block again."""
            nonlocal most
            since = time.monotonic()
            with closing(self._pinning(root, label)) as reports:
                for before, visited in reports:
                    if visited == before:
                        watch.stalled()
                        if time.monotonic() - since > patience.block / TRIES:
                            return False
                        continue
                    since = time.monotonic()
                    if visited > most:
                        most = visited
                        watch.progressed()
                    else:
                        watch.caught_up()
            return True

        def attempt() -> None:
            if not self._api.is_online() and self._lacks(root):
                raise missing(root)
            while not follow():
                pass

        watch.keep_trying(attempt)

    def keep(self, root: bytes, block: bytes, label: str = "") -> None:
        """Even with `offline`, Kubo waits for a lost block. So a stall makes us look for one."""
        stall = Outage(self._api)

        def attempt() -> None:
            self.holding(label).put(root, block)
            try:
                with closing(self._pinning(root, label)) as reports:
                    for before, visited in reports:
                        if visited > before:
                            stall.end()
                        elif self._lacks(root):
                            raise Trouble("it lacks a block")
                        else:
                            stall.endure(Trouble("its pinning stands still"))
            except Trouble:
                if not self._lacks(root):
                    raise
                self._api.remove_pin(cid.text(root))
                raise Lost(f"Blocks of our own payload are gone from {self._api.title}.") from None

        self._api.persist(attempt)

    def _pinning(self, root: bytes, label: str) -> Generator[tuple[int, int]]:
        """Until it is pinned: how many blocks were reached at the last report, and at this one."""
        if self._label_on(root) is not None:  # pinning it again would first unpin it
            return
        visited = 0
        reports = self._api.stream("pin/add", cid.text(root), progress="true", name=label)
        with closing(reports):
            for report in reports:
                if report.get("Pins"):
                    return
                before, visited = visited, report.get("Progress", 0)
                yield before, visited
        # We set no time limit, so only the node's own failure ends the stream like this.
        raise Trouble("it broke off while pinning, as when it stops or its disk is full")

    def _lacks(self, root: bytes) -> bool:
        try:
            self._api.ask(
                "dag/stat", cid.text(root), wait=OUTAGE_SECONDS, offline="true", progress="false"
            )
        except Trouble as trouble:
            if trouble.mentions(*_ABSENT):
                return True
            raise
        return False

    def unpin(self, root: bytes) -> bool:
        return bool(self._remove([cid.text(root)]))

    def unpin_job(self, history: History) -> int:
        """Also what was sealed and never posted. Returns the number of payloads.

        A post can name any CID, so a pin that carries another label stays.
        """
        label = label_of(history.job)
        pinned = self._pins("recursive", label)
        posted = {post.cid for post in history.posts.values() if cid.is_a(cid.DAG_CBOR, post.cid)}
        unlabelled = [
            cid.text(root)
            for root in posted
            if cid.text(root) not in pinned
            and self._api.persist(partial(self._label_on, root)) == ""
        ]
        self._remove(self._pins("direct", label))
        return self._remove([*pinned, *unlabelled])

    def _remove(self, names: Iterable[str]) -> int:
        api = self._api
        return sum(api.persist(partial(api.remove_pin, name)) for name in names)

    def _pins(self, kind: str, prefix: str) -> dict[str, str]:
        """By CID, the label of each pin of that kind whose label starts with `prefix`."""
        ask = partial(self._api.ask, "pin/ls", type=kind, names="true", name=prefix)
        pins = self._api.persist(ask).get("Keys") or {}
        return {name: pin["Name"] for name, pin in pins.items() if pin["Name"].startswith(prefix)}

    def _label_on(self, root: bytes) -> str | None:
        """None if it is not pinned."""
        try:
            pins = self._api.ask("pin/ls", cid.text(root), type="recursive", names="true")["Keys"]
        except Trouble as trouble:
            if trouble.mentions("not pinned"):
                return None
            raise
        return str(pins[cid.text(root)]["Name"])
