"""The coordinator cannot know the noise when it commits to its seed, and so cannot choose it."""

from dataclasses import replace

import pytest

from bench import COORDINATOR, corrupt
from fedlda.agents import solving
from fedlda.crypto.keys import commit
from fedlda.jobs.identity import Identity
from fedlda.protocol import protection


@pytest.mark.usefixtures("fixed_secrets")
def test_neither_the_coordinator_nor_the_initiator_fixes_it_alone(bench, monkeypatch):
    fixed, honest, used = Identity.key, protection.add_noise, []
    monkeypatch.setattr(
        protection, "add_noise", lambda *given: used.append(given[-1]) or honest(*given)
    )
    job = bench(epsilon=4)
    for fresh in (None, None, "label seed", "noise seed"):
        monkeypatch.setattr(
            Identity,
            "key",
            lambda me, use, fresh=fresh: commit(use) if use == fresh else fixed(me, use),
        )
        job.again(epsilon=4).play()
    assert used[0] == used[1] and len(set(used)) == 3


def test_noise_from_the_coordinators_seed_alone_fails_the_audit(bench, monkeypatch):
    corrupt(
        monkeypatch,
        COORDINATOR,
        solving,
        "scatter",
        lambda found, *_: replace(found, label_seed=b""),
    )
    job = bench(epsilon=4)
    job.play()
    assert job.accused() == {COORDINATOR}
