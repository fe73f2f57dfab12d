"""A standing participant's quotas, against an initiator that times its moves."""

from types import SimpleNamespace

import pytest

from bench import BANK, SHOP
from fedlda.agents.consent import Consent
from fedlda.errors import Reason, Refusal
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.service.book import open_book
from fedlda.service.config import Limits
from fedlda.service.quotas import DAY, JobQuota

LIMITS = Limits(2, 100, 1000)


@pytest.fixture
def book(stack, tmp_path):
    return stack.enter_context(open_book(tmp_path / "book", 1, "", "shop"))


def live(book, number, now=0):
    terms = Terms(joint=True, scores=1, asks=100, timeout=14 * DAY)
    return JobQuota(book, LIMITS, Job(1, "", number, ("bank", "shop", "c"), 2, terms), lambda: now)


def test_bands_count_though_the_initiator_ends_the_job_ahead_of_their_post(
    bench, book, monkeypatch
):
    """Even a transaction that fails names the payload, which the initiator can open."""
    job = bench(epsilon=4, joint=True)

    def overtaken(account, its, phase, *more):
        if (account, phase) == (job.accounts[SHOP], Phase.REDUCE):
            job.ledger.complain(job.accounts[BANK], its, (), Reason.OTHER)
        return post(account, its, phase, *more)

    def quota():
        return JobQuota(book, Limits(2, 1000, 1000), job.history.job, job.ledger.now)

    post = job.ledger.post
    monkeypatch.setattr(job.ledger, "post", overtaken)
    job.consents[SHOP] = Consent(quota=quota())
    job.play()
    assert job.history.stage is Phase.REDUCE and (Phase.REDUCE, SHOP) not in job.history.posts
    quota().conclude(job.history, SHOP)
    job.again(epsilon=4, joint=True)
    assert quota().give_bands(2, budget=2) == 0


def test_an_allowance_counts_until_a_job_that_was_held_in_tags_must_have_ended(book):
    assert live(book, 2).allow(100) == 100
    with pytest.raises(Refusal, match="scored_rows_per_day"):
        live(book, 3, 27 * DAY).allow(100)
    assert live(book, 4, 30 * DAY).allow(100) == 100


def test_a_lost_book_counts_a_listing_whose_job_is_still_in_tags(book):
    posts = {(phase, SHOP): SimpleNamespace(time=0) for phase in (Phase.JOIN, Phase.TAGS)}
    in_tags = SimpleNamespace(
        posts=posts, deadlines={Phase.TAGS: 14 * DAY}, running=True, ended_at=14 * DAY
    )
    live(book, 2).recount(in_tags, SHOP, None, None)
    with pytest.raises(Refusal, match="scored_rows_per_day"):
        live(book, 3, 27 * DAY).allow(100)


def test_a_lost_book_counts_a_batch_whose_summary_was_not_yet_written(book):
    job = Job(1, "", 2, ("bank", "shop", "c"), 2, Terms(joint=True, scores=1))
    posts = {(phase, SHOP): SimpleNamespace(time=0) for phase in (Phase.JOIN, Phase.TAGS)}
    done = SimpleNamespace(
        posts=posts, deadlines={Phase.MATCH: 0}, running=False, ended_at=0, phase=Phase.DONE
    )
    batch = JobQuota(book, LIMITS, job, lambda: 0)
    batch.recount(done, SHOP, None, None)
    with pytest.raises(Refusal, match="_per_day"):
        live(book, 3).allow(100)
    batch.settle(asked=40, found=30)
    assert live(book, 3).allow(100) == 70
