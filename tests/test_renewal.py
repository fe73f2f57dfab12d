"""When the initiator's service renews a job, and where it asks meanwhile."""

from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace

from bench import BANK, COORDINATOR
from fedlda.live import line as lines
from fedlda.live import renewal as renewals
from fedlda.live.form import Form
from fedlda.live.line import Line
from fedlda.live.renewal import Renewal
from fedlda.live.settings import Settings
from fedlda.service.config import Scoring
from test_desk import Bank


@pytest.fixture
def bank(bench, stack):
    job = bench(epsilon=4)
    job.play()
    return Bank(stack, job, asks=9)


def test_a_job_is_renewed_before_its_repeats_outgrow_its_folder(bank, monkeypatch):
    monkeypatch.setattr(lines, "_MOST_ROWS", 3)
    line = Line(bank.member, Form(bank.model, 0), bank.listings, bank.masks.tag_key)
    answers, low = np.frombuffer(bank.ask("p0"), np.uint8)[None], []
    for _ in range(3):
        line.count([bank.request("p0").tags], answers)
        low.append(line.runs_low)
    assert low == [False, False, True] and line.asks_left == 8


def test_a_job_is_asked_at_its_own_coordinator_once_the_next_has_another(bank, monkeypatch):
    old, job = bank.member.job, bank.job
    first = Settings(Scoring("m", "http://old", "", "t"), Form(bank.model, 0), b"")
    renewal = Renewal(SimpleNamespace(workplace=job.workplace(BANK)), None, first, None)

    def renew(url):
        renewal.renew(Settings(replace(first.scoring, coordinator=url), first.form, b""))

    renew("http://old")
    renew("http://moved")
    assert renewal.url_of(old) == "http://moved"
    members = {COORDINATOR: "another"}
    new = SimpleNamespace(members=members, coordinator=COORDINATOR)
    monkeypatch.setattr(renewals, "trained_job", lambda *_: SimpleNamespace(job=new))
    renew("http://new")
    assert [renewal.url_of(it) for it in (old, new)] == ["http://moved", "http://new"]
