"""The audit names no more and no fewer than the evidence does, and a bound is never understated."""

import re

from bench import BANK, COORDINATOR, SHOP, acting, corrupt
from fedlda.agents import solving
from fedlda.errors import Reason
from fedlda.jobs.terms import Terms
from fedlda.maths import budget
from fedlda.tasks.creation import describe_spending
from test_ending import verdict_on
from test_lies import LIES, changed


def test_a_lying_witness_that_complains_first_is_named_too(bench, monkeypatch):
    job, honest = bench(), solving.scatter

    def too_late(*given):
        if acting.seat == COORDINATOR:
            job.ledger.complain(job.accounts[SHOP], job.history.job, [BANK], Reason.OWN_BLOCK)
        return honest(*given)

    corrupt(monkeypatch, SHOP, *changed("N", "F0"))
    monkeypatch.setattr(solving, "scatter", too_late)
    job.play()
    acting.seat = None
    assert job.history.complaint.sender == SHOP
    (check,) = [check for check in job.audit().checks if check.name == "complaints"]
    assert check.accused == [job.addresses[BANK], job.addresses[SHOP]]
    assert "bears this out" not in check.detail


def test_payloads_that_are_gone_after_a_failing_verdict_accuse_nobody(bench, monkeypatch):
    corrupt(monkeypatch, COORDINATOR, *LIES["W"][1])
    job = bench()
    job.play()
    assert verdict_on(job).verdict == "fail"
    for block in (job.folder / "store").iterdir():
        block.unlink()
    assert job.accused(full=False) == job.accused() == set() and not job.audit().ok


def test_what_create_adds_up_is_rounded_up(bench):
    job = bench(epsilon=4)
    for epsilon in (0.5, 1, 2, 3, 4, 5, 6, 7):
        terms = Terms(epsilon=epsilon)
        said = describe_spending(job.ledger, job.addresses[BANK], [job.addresses[SHOP]], terms)
        spent, guessed = map(float, re.search(r"epsilon ([\d.]+) .* (\d+)%", said).groups())
        total = budget.combined([4, epsilon])
        assert 0 <= spent - total < 0.01 and 0 <= guessed - 100 * budget.best_guess(total) < 1
