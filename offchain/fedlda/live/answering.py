"""From applicants' records to stored predictions. All of it runs on the port's thread."""

import asyncio
import time
from collections import Counter
from collections.abc import Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import Any

import aiohttp
import numpy as np

from fedlda.encoding.coverage import Coverage, collapses
from fedlda.limits import MAX_REQUEST_ROWS
from fedlda.live.form import Fields, as_json
from fedlda.live.line import CoordinatorPort, Line, Unreachable
from fedlda.live.metrics import Metrics
from fedlda.live.record import Ask, Record
from fedlda.live.renewal import Renewal
from fedlda.live.settings import Settings
from fedlda.maths.arrays import Flags
from fedlda.protocol.asking import Request
from fedlda.service.halting import Stopping
from fedlda.service.log import cause_of, log

type Applicants = Sequence[Mapping[str, object]]
type _Waiting = tuple[Applicants, asyncio.Future[list[str]]]

_RECENT = (25, 100, 400)  # applicants: few show a sudden collapse soon, and many a partial one
_TENDING_SECONDS = 0.05
_PROBE_SECONDS = 0.5
_LOADING_SECONDS = 10
_SLOW_SECONDS = 0.05  # after which later requests no longer wait to go as one
_NO_JOB = "No job with our partners is open."
_NOT_HELD = "Not every partner holds this person."


class Answering:
    def __init__(
        self, settings: Settings, record: Record, metrics: Metrics, stopping: Stopping
    ) -> None:
        self.settings, self.metrics, self._record, self._stopping = (
            settings,
            metrics,
            record,
            stopping,
        )
        self.renewal: Renewal | None = None  # once our nodes answer
        self._session: aiohttp.ClientSession | None = None
        self._waiting: list[_Waiting] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._sending = False
        self._recent: tuple[str, Flags] | None = None  # a model, and who held its last applicants
        self.coverage: list[Coverage] = []
        self._trouble: str | None = None

    @property
    def line(self) -> Line | None:
        """The newest job that the coordinator has taken up."""
        lines = self.renewal.lines if self.renewal else []
        return next((line for line in lines if line.has_answered), None)

    @property
    def has_partners(self) -> bool:
        return bool((line := self.line) and line.answered_at)

    def _port_of(self, line: Line) -> CoordinatorPort:
        assert self._session and self.renewal
        seconds = self.settings.scoring.wait_ms / 1000
        return CoordinatorPort(self._session, self.renewal.url_of(line.job), seconds)

    async def tend(self) -> None:
        async with aiohttp.ClientSession(auto_decompress=False) as self._session:
            while True:
                try:
                    await self._probe()
                except Exception as error:
                    self._tell(cause_of(error))
                await asyncio.sleep(_TENDING_SECONDS if self.has_partners else 4 * _TENDING_SECONDS)

    async def _probe(self) -> None:
        """Learn which jobs the coordinator serves, and close those that a newer has replaced."""
        replaced = bool(self.renewal and self.renewal.closing)
        for line in self.renewal.lines if self.renewal else ():
            if replaced or time.monotonic() - line.answered_at > _PROBE_SECONDS:
                try:
                    await line.ask(self._port_of(line), Request(b"", closes=replaced))
                except Unreachable as trouble:
                    # The coordinator takes a moment to load a new job's listings.
                    overdue = time.monotonic() > line.made_at + _LOADING_SECONDS
                    if self.line is line or (overdue and not self.line):
                        self._tell(str(trouble))
            replaced |= bool(line.answered_at) and not line.closed
        if self.has_partners:
            self._tell(None)

    def _tell(self, trouble: str | None) -> None:
        if trouble != self._trouble:
            log(
                f"We cannot score with our partners. {trouble}"
                if trouble
                else "We score with our partners."
            )
        self._trouble = trouble

    async def predict(self, applicants: Applicants) -> list[str]:
        """Each prediction, as JSON. With no partners and no fallback, it raises `Unreachable`."""
        answered = asyncio.get_running_loop().create_future()
        self._waiting.append((applicants, answered))
        if not self._sending:
            self._sending = True
            self._spawn(self._send_waiting())
        predictions: list[str] = await answered
        return predictions

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _send_waiting(self) -> None:
        """Requests that come while one is on its way share a signature, a trip and a disk write."""
        while self._waiting:
            most, rows, taken = min(MAX_REQUEST_ROWS, self.settings.scoring.asks // 10), 0, 0
            for applicants, _ in self._waiting:
                if taken and rows + len(applicants) > most:
                    break
                rows, taken = rows + len(applicants), taken + 1
            batch, self._waiting = self._waiting[:taken], self._waiting[taken:]
            await asyncio.wait([self._spawn(self._serve(batch))], timeout=_SLOW_SECONDS)
        self._sending = False

    async def _serve(self, batch: list[_Waiting]) -> None:
        try:
            predictions = iter(await self._answer([one for its, _ in batch for one in its]))
        except Exception as error:
            self._stopping.on(error)
            for _, answered in batch:
                with suppress(asyncio.InvalidStateError):
                    answered.set_exception(error)
            return
        for applicants, answered in batch:
            with suppress(asyncio.InvalidStateError):
                answered.set_result([next(predictions) for _ in applicants])

    async def _answer(self, applicants: Applicants) -> list[str]:
        give_up = time.monotonic() + self.settings.scoring.wait_ms / 1000
        try:
            while True:
                if (line := self.line) and (done := await self._through(line, applicants)):
                    return done
                if self.line is line:  # if not, it has closed, and there may be another
                    if (
                        not (self.renewal and self.renewal.expects_a_line)
                        or time.monotonic() > give_up
                    ):
                        raise Unreachable(self._trouble or _NO_JOB)
                    await asyncio.sleep(_TENDING_SECONDS)
        except Unreachable as trouble:
            self._tell(str(trouble))
            if not self.settings.scoring.fallback:
                raise
            return self._alone(applicants, str(trouble))

    async def _through(self, line: Line, applicants: Applicants) -> list[str] | None:
        """None if this job cannot take them."""
        read, listings = line.form.reader.read(applicants), line.listings
        good = np.flatnonzero([error is None for error in read.errors])
        tags = read.tags(line.tag_key)[good]
        request = Request(tags.tobytes())
        each = request.each()
        if len({*each} - line.asked) > line.asks_left:  # asking would close it for the others too
            line.wanted_more = True
            return None
        line.users += 1
        try:
            if line.closed or (answers := await line.ask(self._port_of(line), request)) is None:
                return None
            opened = listings.open(tags, answers)
            new = line.count(each, answers)
            self._watch(line, opened.held[new], opened.spoilt[new])
            chosen = listings.scorable(opened.held)
            rows = good[chosen]
            scores = line.card(read.cells, rows, opened.entries[chosen], opened.held[chosen])
            warning = " ".join(collapses(self.coverage)) or None
            predictions = line.form.fill(
                read, rows, scores.columns, job=line.job.number, partners=True, warning=warning
            )
            for row in good[~chosen]:
                predictions[row]["error"] = _NOT_HELD
            asks = {
                row: Ask(tag, answer.tobytes(), read.cells[row].tobytes())
                for row, tag, answer in zip(good.tolist(), each, answers, strict=True)
            }
            return self._stored(line.job.number, predictions, asks)
        finally:
            line.users -= 1

    def _alone(self, applicants: Applicants, trouble: str) -> list[str]:
        form = self.settings.form
        read = form.reader.read(applicants)
        rows = np.flatnonzero([error is None for error in read.errors])
        warning = f"This is our own model's score, without our partners. {trouble}"
        predictions = form.fill(
            read, rows, form.alone(read.cells, rows), partners=False, warning=warning
        )
        return self._stored(None, predictions, {})

    def _stored(
        self, job: int | None, predictions: list[Fields], asks: dict[int, Ask]
    ) -> list[str]:
        texts = list(map(as_json, predictions))
        self._record.store(
            time.time(), job, ((text, asks.get(row)) for row, text in enumerate(texts))
        )
        outcome = "scored" if job else "fallback"
        for name, count in Counter(
            "error" if it["error"] else outcome for it in predictions
        ).items():
            self.metrics.predictions.labels(name).inc(count)
        return texts

    def _watch(self, line: Line, held: Flags, spoilt: Flags) -> None:
        """Of people who are new to the job. Coverage is judged across renewals with one model."""
        if spoilt.any():
            for partner, count in zip(line.listings.partners, spoilt.sum(axis=0), strict=True):
                self.metrics.spoilt.labels(partner.name).inc(count)
            said = " ".join(line.listings.describe_spoilt(spoilt.sum(axis=0)))
            log(f"Job {line.job.number}: {said}")
        if not len(held):
            return
        if self._recent and self._recent[0] == line.form.model.digest:
            held = np.concatenate([self._recent[1][-max(_RECENT) :], held])
        self._recent = line.form.model.digest, held
        views = [line.listings.coverage(held[-count:]) for count in _RECENT]
        before = {one.name for one in self.coverage if one.has_collapsed}
        self.coverage = [
            next((one for one in its if one.has_collapsed), its[-1])
            for its in zip(*views, strict=True)
        ]
        for one in self.coverage:
            if one.has_collapsed != (one.name in before):
                log(one.describe() if one.has_collapsed else f"The coverage of {one.name} is back.")
