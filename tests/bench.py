"""The real agents, contract and payloads in one process, with each member in a test's hands."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from types import MappingProxyType

import pandas as pd

from fedlda.agents.auditor import observe
from fedlda.agents.consent import Consent
from fedlda.agents.coordinator import coordinate
from fedlda.agents.folder import identity_in
from fedlda.agents.inbox import Inbox
from fedlda.agents.listing import list_customers
from fedlda.agents.portfolio import make_portfolio
from fedlda.agents.scoring import score_batch
from fedlda.agents.training import train
from fedlda.agents.workplace import Observer, Workplace
from fedlda.compute import open_executor
from fedlda.errors import FedldaError, Unexpected
from fedlda.jobs.terms import Terms
from fedlda.ledger.accounts import new_account
from fedlda.ledger.embedded import EmbeddedProvider
from fedlda.ledger.ledger import Ledger
from fedlda.store.blocks import FolderStore, Patience
from fedlda.tables.frames import from_pandas
from fedlda.tables.options import Options
from fedlda.tables.sources import Frame
from fedlda.tables.table import read_table
from fedlda.tasks.auditing import audit_job
from fedlda.tasks.certifying import audit_to_verdict
from fedlda.tasks.formats import read_scoring_model
from helpers import in_people_order, until

BANK, SHOP, TELCO, COORDINATOR, AUDITOR = range(5)
SOON = Patience(5, 5)
acting = threading.local()  # `acting.seat` is the member whose agent runs on this thread


class Crash(SystemExit):
    """Ends an agent where it stands. The bench starts it again."""


class Allowing:
    """A quota with so many rows left."""

    def __init__(self, rows):
        self.rows, self.settled = rows, None

    def allow(self, asks):
        return min(asks, self.rows)

    def settle(self, asked, found):
        self.settled = asked, found

    def give_bands(self, components, budget):
        return None


class Bench:
    reasons = 0
    desks = None  # for a live job
    usual_terms = MappingProxyType({"timeout": 60})

    def __init__(self, stack, folder, frames, chain=None, fund=None, stores=None, **terms):
        self.folder, self.frames = folder, list(frames)
        self.provider = None if chain else EmbeddedProvider()
        self.chain = chain or self.provider.connect()
        self.accounts = [new_account() for _ in range(len(frames) + 2)]
        self.addresses = [account.address for account in self.accounts]
        for address in self.addresses if fund else ():
            fund(address)
        self.ledger = Ledger.deploy(self.chain, self.accounts[0])
        self.consents = {}
        self.again(**terms)
        (folder / "store").mkdir(exist_ok=True)
        self.stores = stores or [FolderStore(folder / "store")]
        self.executor = stack.enter_context(open_executor())
        stack.callback(self.chain.stop)

    @property
    def history(self):
        return self.ledger.history(self.number)

    def out(self, seat):
        return self.folder / f"job{self.number}" / f"member{seat}"

    def workplace(self, seat):
        store = self.stores[seat % len(self.stores)]
        return Workplace(self.accounts[seat], self.ledger, store, self.executor, Observer())

    def act(self, seat):
        acting.seat = seat
        workplace = self.workplace(seat)
        if seat >= len(self.frames):
            agent = partial(coordinate, desks=self.desks) if seat == len(self.frames) else observe
            return agent(workplace, self.history, self.out(seat))
        source = Frame(f"party{seat}", from_pandas(self.frames[seat]))
        options = Options(("id",), None if seat else "y")
        consent = self.consents.get(
            seat, Consent(holdout=1, accept_exposure=self.terms.accept_exposure)
        )
        if self.terms.scores:
            return self.score(workplace, seat, source, consent)
        table = read_table(source, options, self.executor)
        return train(workplace, self.history, lambda: table, consent, self.out(seat))

    def score(self, workplace, seat, source, consent):
        model, bands = read_scoring_model(self.models[seat])
        table = read_table(source, Options(("id",)).for_model(model), self.executor)
        out = self.out(seat)
        if seat == BANK:
            return score_batch(
                workplace,
                self.history,
                model,
                lambda: table,
                out,
                consent.accept_drift,
                self.reasons,
            )
        prepare = cache(partial(make_portfolio, table, model, bands, consent))
        return list_customers(workplace, self.history, model, prepare, consent, out)

    def certify(self):
        workplace = Workplace(
            self.accounts[-1], self.ledger, self.stores[0], self.executor, Observer()
        )
        return audit_to_verdict(workplace, self.history, self.out(len(self.accounts) - 1))

    def again(self, frames=None, **terms):
        """The next job of the same members."""
        self.frames = list(frames or self.frames)
        self.terms = Terms(**self.usual_terms | terms)
        members = self.addresses[1:-2], *self.addresses[-2:]
        self.number = self.ledger.create(self.accounts[0], *members, self.terms)
        return self

    def scoring(self, frames=None, **terms):
        """With the models of the last training job, once that has its verdict."""
        if not self.terms.scores:
            self.models = [self.out(seat) / "model.json" for seat in range(len(self.frames))]
            self.ledger.attest(self.accounts[-1], self.history.job, True, bytes(32))
        trained, keep_unmatched = self.terms.scores or self.number, self.terms.keep_unmatched
        return self.again(
            frames, scores=trained, joint=True, keep_unmatched=keep_unmatched, **terms
        )

    def play(self, absent=(), stalls=None):
        """What each member's agent returned, or the error that it ended with.

        Once only the `absent` members, or the one that `stalls`, are awaited, the deadline passes.
        """

        def persist(seat):
            while seat not in absent:
                try:
                    return self.act(seat)
                except Crash:
                    continue
                except Unexpected:
                    raise
                except FedldaError as error:
                    return error
                except BaseException:
                    self.chain.stop()
                    raise
            return None

        with ThreadPoolExecutor(len(self.accounts)) as pool:
            running = [pool.submit(persist, seat) for seat in range(len(self.accounts))]
            if absent or stalls is not None:
                wait([running[seat] for seat in absent or [stalls]])
                self.miss_deadline(tuple(absent or [stalls]))
        running_by_cause = sorted(running, key=lambda one: "Stopped" in repr(one.exception()))
        for one in running_by_cause:
            one.result()
        return [one.result() for one in running]

    def miss_deadline(self, late):
        until(lambda: self.history.awaited == late)
        seconds = self.terms.timeout + 10
        if self.provider:
            self.provider.clock = lambda: time.time() + seconds
        else:
            self.chain.web3.provider.make_request("evm_increaseTime", [seconds])
        self.chain.transact(self.accounts[late[0]], self.addresses[0], b"", 21_000)

    def audit(self, full=True):
        acting.seat = None  # an earlier test may have played a member on this thread
        auditor = self.out(len(self.accounts) - 1) if full else None
        return audit_job(self.ledger, self.number, self.stores[0], self.executor, auditor)

    def accused(self, full=True):
        named = {address for check in self.audit(full).checks for address in check.accused}
        return {self.addresses.index(address) for address in named}

    def inbox(self, seat):
        return Inbox(self.stores[0], identity_in(self.out(seat), self.history), self.history, SOON)

    def whole(self, rows):
        parts = (self.out(seat) / "reduced.parquet" for seat in range(len(self.frames)))
        return sum(in_people_order(pd.read_parquet(part), rows) for part in parts)


def corrupt(monkeypatch, seat, owner, name, change):
    """At that member's agent alone, pass what the function returns through `change`."""
    honest = getattr(owner, name)

    def dishonest(*arguments, **named):
        value = honest(*arguments, **named)
        return change(value, *arguments) if getattr(acting, "seat", None) == seat else value

    monkeypatch.setattr(owner, name, dishonest)
