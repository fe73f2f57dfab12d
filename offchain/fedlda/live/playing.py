"""The initiator's part in one live job, from joining it to writing its folder."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from fedlda.agents import lookups
from fedlda.agents.erasure import erase_if_ended
from fedlda.agents.folder import ENDING, open_folder
from fedlda.agents.member import Member
from fedlda.agents.scoring import Listings
from fedlda.errors import InputError, JobFailed, MemberFault, Reason
from fedlda.jobs.history import History
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.live.closing import write_folder
from fedlda.live.form import Form
from fedlda.live.line import Line
from fedlda.live.record import Begun, Record
from fedlda.protocol import asking, lookup, parts
from fedlda.service.duty import Station
from fedlda.service.log import log


class LiveJob:
    def __init__(self, station: Station, record: Record, begun: Begun, form: Form) -> None:
        assert begun.number
        self._station, self._record, self._begun = station, record, begun
        self.number, self.form, self._out = begun.number, form, station.folder(begun.number)
        self.line: Line | None = None
        self.is_past = False  # it is past Match, or has ended
        self._notices: list[str] = []

    @property
    def is_opening(self) -> bool:
        line = self.line
        return not self.is_past and not (line and (line.has_answered or line.closed))

    def play(self) -> None:
        """To its end. After any error that this raises, it can be called again."""
        station, ledger = self._station, self._station.workplace.ledger
        if not (self._out / ENDING).exists():
            try:
                self._take_part(ledger.history(self.number))
            except JobFailed as failure:
                if failure.hint:  # we are the one that complained, and this is our evidence
                    log(f"Job {self.number}: {failure.message}")
            except InputError as error:  # such as a damaged folder, which must not bar the next job
                log(f"Job {self.number}: We cannot go on with it. {error.message}")
                job = ledger.history(self.number).job
                ledger.complain(station.workplace.account, job, (), Reason.OWN_DATA)
            self._shut()
            history = ledger.history(self.number)
            log(history.describe())
            if Phase.MATCH in history.deadlines:
                self._write(history)
            with suppress(InputError):  # unpinning tries again, and says why
                erase_if_ended(history, INITIATOR, self._out)
        self.is_past, history = True, ledger.history(self.number)
        station.book.finish(self.number, history.ended_at if history.stage > Phase.JOIN else None)
        self._record.finish(self._begun)
        ledger.forget(self.number)

    def _take_part(self, history: History) -> None:
        station, model = self._station, self.form.model
        with open_folder(self._out, history, INITIATOR) as folder:
            member = Member(station.workplace, history, folder, model.digest)
            self.is_past = history.stage > Phase.MATCH or not history.running
            with member.taking_part():
                masks = member.agree_masks()
                member.post(Phase.TAGS, lambda _: asking.Signer(member.me).introduce())
                listings = Listings(member, masks, model)
                self._notices = listings.describe()
                # While our chain node is down we go on asking, since the coordinator sees any end.
                if not (self.line or self.is_past):
                    self.line = self._open(member, listings, masks.tag_key)
                member.reach(Phase.REDUCE)
                self._shut()
                self._write(member.history)  # a partner may be days from confirming
                check_statement(member, listings, self._record.answers(self.number))
                member.post(Phase.CLOSE, lambda _: parts.confirm(model))

    def _open(self, member: Member, listings: Listings, tag_key: bytes) -> Line:
        line = Line(member, self.form, listings, tag_key)
        known = dict(self._record.answers(self.number))
        line.count(
            known, lookup.read_answers(listings.headers, len(known), b"".join(known.values()))
        )
        log(f"Job {self.number}: Open. {' '.join(self._notices)}")
        return line

    def _shut(self) -> None:
        self.is_past = True
        if self.line:
            self.line.shut()

    def _write(self, history: History) -> None:
        executor = self._station.workplace.executor
        write_folder(self._out, history, self.form, self._record, executor, self._notices)


def check_statement(
    member: Member, listings: Listings, received: Iterable[tuple[bytes, bytes]]
) -> None:
    """It may hold more than the tags and answers that we received, since a reply can be lost."""
    asked = asking.asked_in(lookups.requests_of(member.inbox))
    answers = lookups.answers_of(member.inbox, listings.headers, len(asked))
    stated = {*zip(map(np.ndarray.tobytes, asked), map(np.ndarray.tobytes, answers), strict=True)}
    if not stated.issuperset(received):
        # No audit has seen the replies, so this must not be a reason that one could rule on.
        cause = "its statement lacks an answer that it gave us"
        raise MemberFault((member.job.coordinator,), Reason.MALFORMED, cause)
