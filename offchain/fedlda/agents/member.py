"""What every role does alike: join, wait, post once, and complain."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from fedlda.agents.folder import Folder, Journalled
from fedlda.agents.inbox import Inbox
from fedlda.agents.unexpected import ending_if_unexpected
from fedlda.agents.workplace import Workplace
from fedlda.errors import InputError, JobFailed, MemberFault, Reason, Refusal
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.protocol import join, masks
from fedlda.protocol.masks import Masks
from fedlda.store import writing
from fedlda.store.blocks import BlockStore, Lost, Patience, label_of
from fedlda.store.writing import PayloadWriter
from fedlda.wire.sections import Draft

MAX_PATIENCE = 60


def seat_of(job: Job, address: str, role: str) -> int:
    if address not in job.members:
        raise InputError(f"{address} is not a member of job {job.number}.", "Check `key`.")
    seat = job.members.index(address)
    if job.role(seat) != role:
        raise InputError(
            f"In job {job.number}, {address} is the {job.role(seat)}, not the {role}.",
            f"Run `fedlda {job.role(seat)}`, or check `key`.",
        )
    return seat


class Member:
    def __init__(
        self,
        workplace: Workplace,
        history: History,
        folder: Folder,
        fingerprint: str = "",
    ) -> None:
        self.workplace, self.folder, self.job = workplace, folder, history.job
        self._account = workplace.account
        self.me = folder.identity(fingerprint)
        timeout = self.job.terms.timeout
        # A missing or slow payload must leave us time to complain before we are late ourselves.
        self._patience = Patience(min(timeout / 4, MAX_PATIENCE), timeout / 2)
        self.inbox = Inbox(workplace.store, self.me, history, self._patience)

    @property
    def history(self) -> History:
        return self.inbox.history

    def _see(self, history: History) -> History:
        self.inbox.history = history
        self.workplace.observer.follow(history)
        return history

    def wait(self, until: Callable[[History], bool]) -> bool:
        """Whether it came to pass; the job may have ended since."""

        def seen(history: History) -> bool:
            return until(self._see(history))

        return seen(self.workplace.ledger.wait(self._account, self.job.number, seen))

    def wait_until(self, phase: Phase) -> bool:
        return self.wait(lambda history: history.stage >= phase)

    def await_post(self, phase: Phase, senders: Collection[int]) -> set[int]:
        """Those of the senders that have posted, as soon as any has."""

        def posted(history: History) -> set[int]:
            return {sender for sender in senders if (phase, sender) in history.posts}

        if not self.wait(lambda history: bool(posted(history))):
            raise JobFailed(self.history.describe())
        return posted(self.history)

    def reach(self, phase: Phase) -> None:
        if not self.wait_until(phase):
            raise JobFailed(self.history.describe())

    def agree_masks(self) -> Masks:
        """A data party's phase Masks."""
        me, inbox, parties = self.me, self.inbox, self.job.data_parties
        pairs = masks.pair_secrets(me, inbox.keys())
        self.post(Phase.MASKS, lambda _: masks.commit_masks(me, pairs))
        self.reach(Phase.TAGS)
        seeds = [inbox.read(Phase.MASKS, seat, "seed", bytes) for seat in parties]
        commitments = [self.history.posts[Phase.MASKS, seat].words for seat in parties]
        return masks.check_masks(me, pairs, seeds, commitments)

    def post(self, phase: Phase, compose: Callable[[PayloadWriter], Draft]) -> None:
        """After a restart, what the journal holds is sent again.

        `compose` is called again only if our node has lost what it sealed. It must give the same.
        """
        self.reach(phase)
        store, holder = self.workplace.store, f"{label_of(self.job)}{self.me.seat}"
        if (phase, self.me.seat) not in self.history.posts and self.history.running:
            entry = self.folder.journalled(phase) or self._seal(phase, compose, store)
            if entry.basis != self.history.digest_before(phase):
                raise Refusal(
                    Reason.OWN_DATA,
                    f"The chain no longer holds the posts that our {phase.title} post was made "
                    "from, and a mask must never meet two inputs.",
                    "Create a new job, and use a larger `confirmations`.",
                )
            try:
                cid = self._release(entry)
            except Lost as lost:
                self.workplace.observer.notice(f"{lost.message} Sealing it again.")
                entry = self._seal(phase, compose, store.holding(holder))
                cid = self._release(entry)
            store.let_go(holder)
            self._see(self.workplace.ledger.post(self._account, self.job, phase, cid, entry.words))
        if (phase, self.me.seat) not in self.history.posts:
            raise JobFailed(self.history.describe())

    def _seal(
        self, phase: Phase, compose: Callable[[PayloadWriter], Draft], store: BlockStore
    ) -> Journalled:
        keys = self.inbox.keys() if phase > Phase.JOIN else []
        writer = PayloadWriter(store, self.me, phase, keys)
        draft = compose(writer)
        for name, message in draft.messages.items():
            writer.add(name, message)
        entry = Journalled(self.history.digest_before(phase), writer.finish(), draft.words)
        self.folder.journal(phase, entry)
        return entry

    def _release(self, entry: Journalled) -> bytes:
        store, label = self.workplace.store, label_of(self.job)
        return writing.release(store, entry.manifest, self._patience, label=label)

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        """Join; end the job for everyone if it cannot go on; and leave only when it is Done."""
        job, ledger = self.job, self.workplace.ledger
        try:
            with ending_if_unexpected(ledger, self._account, job):
                self.post(Phase.JOIN, lambda _: join.send_key(self.me))
                self.reach(Phase.MASKS)
                join.check_keys(self.me, self.inbox.keys())
                yield
            self.reach(Phase.DONE)
        except MemberFault as fault:
            ended = self._see(ledger.complain(self._account, job, fault.accused, fault.reason))
            accused = job.describe(*fault.accused, joiner=" or ")
            raise JobFailed(f"At fault is {accused}: {fault.message}.", ended.describe()) from None
        except Refusal as refusal:
            self._see(ledger.complain(self._account, job, (), refusal.reason))
            raise
