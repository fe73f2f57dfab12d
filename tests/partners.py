"""Standing partners as processes of their own, and the bank's tables to score with them."""

import signal
from functools import cached_property

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fedlda
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger.accounts import load_account
from fedlda.tasks.services import Services
from helpers import (
    in_people_order,
    people,
    split,
    until,
    write_csvs,
)
from members import QuickConsortium

VALUES, LABELS = people()
BANK = split(VALUES, LABELS)[0]
GENEROUS = {"exact": True, "joint": True, "keep_unmatched": True, "training_jobs_per_month": 99}
GENEROUS |= {"components_per_year": 99}


class Partners(QuickConsortium):
    @cached_property
    def files(self):
        return write_csvs(self.folder / "files", split(VALUES, LABELS))

    @cached_property
    def ledger(self):
        return Services(self.rpc, contract=self.contract).ledger()

    @cached_property
    def bank(self):
        return load_account(self.key(0), self.password)

    def allow(self, seat, settings=None, **allowed):
        table = {"file": self.files[seat], "id": ["id"]}
        self.configure(seat, table=table, allow=GENEROUS | allowed, **settings or {})

    def begin(self, **terms):
        checkers = self.addresses[3], self.addresses[4] if self.audited else None
        return self.ledger.create(self.bank, self.addresses[1:3], *checkers, Terms(**terms))

    def lead(self, job, *consent):
        self.ask(0, *self.arguments(job, 0, self.files, "id", "y"), "--exact", *consent)
        return self.out(job, 0)

    def train(self, **terms):
        return self.lead(self.begin(**terms))

    def score(self, model, frame, **options):
        places = {"rpc": self.rpc, "ipfs": self.ipfs[0], "key": self.key(0)}
        return fedlda.score(model, frame, password=self.password, **places | options)

    def ended(self, job):
        until(lambda: not self.ledger.history(job).running)
        return self.ledger.history(job)

    def refused(self, job):
        complaint = self.ended(job).complaint
        assert complaint.accused == ()
        return complaint.reason

    def newest(self):
        return self.ledger.jobs_of(self.addresses[0])[-1]

    def joined(self, job, *seats):
        until(lambda: all((Phase.JOIN, s) in self.ledger.history(job).posts for s in seats))

    def logged(self, seat, text):
        until(lambda: text in self.log(seat).read_text())

    def restart(self, seat, stack, how=signal.SIGTERM, meanwhile=lambda: None):
        self.running[seat].send_signal(how)
        assert self.running[seat].wait(30) == (0 if how == signal.SIGTERM else -how)
        meanwhile()
        (self.running[seat],) = stack.enter_context(self.standing([seat]))


def stand_by(stack, folder, rpc, stores, seats, **settings):
    partners = Partners(folder, rpc, stores, audited=4 in seats).set_up()
    for seat in seats:
        partners.allow(seat, settings) if seat < 3 else partners.configure(seat, **settings)
    partners.running = dict(zip(seats, stack.enter_context(partners.standing(seats)), strict=True))
    return partners


def applicants(*ids):
    return BANK.set_index("id").loc[list(ids)].reset_index().drop(columns="y")


def batch(count):
    return applicants(*(f"p{i}" for i in range(count)))


def assert_scores(scores, count, values=VALUES):
    """They are scikit-learn's, once each partner's part is put in its bands."""
    lda, centred = LinearDiscriminantAnalysis().fit(VALUES, LABELS), values - VALUES.mean(axis=0)
    reduced = centred[:, :4] @ lda.scalings_[:4]
    for own in (slice(4, 8), slice(8, 12)):
        step = (VALUES[:, own] @ lda.scalings_[own]).std(axis=0) / 3
        reduced += step * np.rint(centred[:, own] @ lda.scalings_[own] / step).clip(-12, 12)
    expected = (
        LinearDiscriminantAnalysis().fit(lda.transform(VALUES), LABELS).predict_proba(reduced)
    )
    assert len(scores) == count
    assert np.allclose(in_people_order(scores, count, "^p_"), expected[:count], atol=1e-6)
