"""Nobody can test more guessed IDs against a party than it allows."""

import subprocess

import pandas as pd
import pytest

from bench import BANK, COORDINATOR, SHOP, TELCO
from consortium import FEDLDA
from fedlda import JobFailed
from fedlda.agents import membership
from fedlda.agents.consent import Consent
from fedlda.errors import Reason
from fedlda.jobs.phases import Phase
from fedlda.limits import MAX_ROWS
from fedlda.protocol import matching
from helpers import fit
from partners import Partners


def with_guesses(tables, seat):
    """That party brings 500 IDs, and the others 407."""
    guesses = tables[seat].head(93).assign(id=[f"guess{n}" for n in range(93)])
    tables[seat] = pd.concat([tables[seat], guesses])
    return tables


@pytest.mark.parametrize(("guesser", "wary"), [(BANK, SHOP), (SHOP, BANK), (SHOP, TELCO)])
def test_the_job_ends_before_anyone_learns_a_match(bench, tables, guesser, wary):
    job = bench(with_guesses(tables, guesser))
    job.consents[wary] = Consent(most_ids=499)
    ended = job.play()
    complaint = job.history.complaint
    assert (complaint.sender, complaint.reason) == (COORDINATOR, Reason.GUARD)
    assert (Phase.MATCH, COORDINATOR) not in job.history.posts and job.accused() == set()
    assert "brings 500 IDs" in ended[COORDINATOR].message
    assert isinstance(ended[guesser], JobFailed) and "`most_ids`" in ended[guesser].hint


def test_a_limit_is_on_the_others_and_may_be_met(bench, tables):
    job = bench(with_guesses(tables, BANK))
    job.consents = {BANK: Consent(most_ids=407), SHOP: Consent(most_ids=500)}
    job.play()
    assert job.audit().ok


def test_a_coordinator_that_matches_past_a_limit_is_named(bench, tables, monkeypatch):
    job = bench(with_guesses(tables, BANK))
    job.consents[SHOP] = Consent(most_ids=499)
    with monkeypatch.context() as lax:
        lax.setattr(membership, "check_sizes", lambda *_: None)
        job.play()
    assert job.history.phase is Phase.DONE and job.accused() == {COORDINATOR}


def test_run_applies_no_limit(tables, monkeypatch):
    stated, honest = [], matching.read_limit
    monkeypatch.setattr(
        matching, "read_limit", lambda data: stated.append(honest(data)) or stated[-1]
    )
    fit(tables)
    assert min(stated) == MAX_ROWS > Consent().most_ids == 10_000_000


def test_the_command_line_states_it(anvil, swarm, tmp_path):
    members = Partners(tmp_path, anvil, swarm, audited=False).set_up()
    job, limits = members.begin(epsilon=4), {BANK: ["--most-ids", 407], TELCO: ["--most-ids", 406]}

    def agent(seat):
        arguments = [*members.arguments(job, seat, members.files, "id", "y"), *limits.get(seat, [])]
        command, env = [*FEDLDA, *map(str, arguments)], members.environment(seat)
        return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)

    said = [process.communicate()[1] for process in [agent(seat) for seat in range(4)]]
    assert members.refused(job) is Reason.GUARD
    assert "allows 406" in said[COORDINATOR] and "--most-ids" in said[BANK]
