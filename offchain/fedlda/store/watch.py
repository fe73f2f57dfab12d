"""Waiting for another member's blocks, and deciding whose fault it is that they do not come."""

from collections.abc import Callable

from fedlda.stopwatch import Stopwatch
from fedlda.store.api import Api, Outage, Trouble
from fedlda.store.blocks import Patience, missing
from fedlda.wire.manifest import BLOCK_BYTES

TRIES = 4  # how often a block is asked for before patience runs out


class Watch:
    """Patience runs only while we are awake and our node is shown to be well.

    Any trouble of our own gives the sender all of its time again.
    """

    def __init__(self, api: Api, wanted: bytes, patience: Patience, step: float) -> None:
        self._api, self._wanted, self._patience, self._step = api, wanted, patience, step
        self._outage = Outage(api)
        self._restart()

    def _restart(self) -> None:
        self._clock = Stopwatch(self._step)
        self._progressed_at = self._roomy_at = 0.0

    def keep_trying[Answer](self, attempt: Callable[[], Answer]) -> Answer:
        troubled = False
        while True:
            try:
                if troubled:  # or abandoned requests would queue up behind a garbage collection
                    self._api.prove_writable()
                return attempt()
            except Trouble as trouble:
                self._outage.endure(trouble)
                self._restart()
                troubled = True

    def progressed(self) -> None:
        self._outage.end()
        self._progressed_at = self._clock.read()
        if self._progressed_at > self._patience.payload:
            self.stalled()

    def caught_up(self) -> None:
        """The node went over blocks that it had already. That time is not the sender's."""
        self._clock.skip()

    def stalled(self) -> None:
        self._api.prove_writable()
        self._api.prove_connected()
        waited, patience = self._clock.read(), self._patience
        spent = waited - self._progressed_at > patience.block or waited > patience.payload
        # With too little room for a block, Kubo may just stand still. This probe leaves litter.
        if spent or waited - max(self._roomy_at, self._progressed_at) > patience.block / TRIES:
            self._api.prove_writable(BLOCK_BYTES)
            self._roomy_at = waited
        if spent:
            raise missing(self._wanted)
