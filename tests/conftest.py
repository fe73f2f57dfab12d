import os
from contextlib import ExitStack

import hypothesis
import pytest

import nodes
from bench import Bench
from fedlda.crypto.keys import commit
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.ledger.chain import connect
from fedlda.protocol import shapes
from gateway import TOKEN, gateway
from helpers import people, split

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A node that is not installed skips its tests, except in CI, where they fail."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(nodes.NotInstalled) and not os.getenv("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], f"{item.name}: {call.excinfo.value}")
    return report


def pytest_collection_modifyitems(items):
    for item in items:
        if {"anvil", "swarm", "cluster", "node"} & set(item.fixturenames):
            item.add_marker(pytest.mark.nodes)


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture(scope="session")
def anvil():
    with nodes.chain("anvil") as url:
        yield url


@pytest.fixture
def behind(anvil, stack):
    """A connection on which each named method is answered by a function of its parameters."""

    def open_(**answers):
        def interfere(call):
            return answers.get(call["method"], lambda *_: None)(*call["params"])

        return connect(stack.enter_context(gateway(anvil, interfere)), TOKEN)

    return open_


@pytest.fixture(scope="session")
def swarm(tmp_path_factory):
    with nodes.swarm(tmp_path_factory.mktemp("swarm"), 3) as urls:
        yield urls


@pytest.fixture
def tables():
    return split(*people())


@pytest.fixture
def bench(tmp_path, tables, stack):
    """Makes a job whose agents a test can hold back, crash or corrupt."""
    return lambda frames=tables, **settings: Bench(stack, tmp_path, frames, **settings)


@pytest.fixture(params=[40, 48, 64])
def word_bits(request, monkeypatch):
    """Makes `bench` jobs with words of each width. Shorter ones are those of protected jobs."""
    if request.param < 64:
        monkeypatch.setattr(shapes, "_SHORT_WORDS", [request.param])
        monkeypatch.setattr(Bench, "usual_terms", Bench.usual_terms | {"epsilon": 20})
    return request.param


@pytest.fixture
def fixed_secrets(monkeypatch):
    """Every job then has the same rotations, order and noise."""
    monkeypatch.setattr(Identity, "key", lambda me, purpose: commit(purpose, me.seat))
    monkeypatch.setattr(Job, "id", b"job")
