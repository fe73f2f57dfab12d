"""A protected job works in shorter words."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import COORDINATOR, SHOP
from fedlda.agents import solving
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_ROWS
from fedlda.maths.lda import discriminants
from fedlda.protocol import shapes, submit
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.shapes import Shape, Shapes, word_bits
from fedlda.wire import messages
from fedlda.wire.manifest import BLOCK_ROWS
from helpers import eigenvalues_of, people, pooled, split

PROTECTED = Terms(epsilon=4)


def test_the_width_follows_from_the_terms_and_the_rows():
    sizes = 1, 2**22, 2**22 + 1, MAX_ROWS
    assert [word_bits(PROTECTED, rows) for rows in sizes] == [40, 40, 48, 48]
    assert {word_bits(Terms(), rows) for rows in sizes} == {64}


@given(st.sampled_from([40, 48, 64]), st.lists(st.integers(0, 2**64 - 1), max_size=9))
def test_only_the_low_bits_travel(bits, words):
    data = messages.packed(np.array(words, np.uint64), bits)
    assert len(data) == len(words) * bits // 8
    assert messages.unpacked(data, bits).tolist() == [word % 2**bits for word in words]


def test_the_bytes_of_short_words():
    words = np.array([0xFFFF_0605_0403_0201, 0xFFFF_1615_1413_1211], np.uint64)
    assert messages.packed(words, 40).hex() == "01020304111213140515"
    assert messages.packed(words, 48).hex() == "010203041112131405061516"


@pytest.mark.parametrize("compiled", [False, True])
def test_each_width_gives_the_sums_of_the_pooled_table(bench, monkeypatch, word_bits, compiled):
    monkeypatch.setattr(shapes, "WORTH_COMPILING", 0 if compiled else np.inf)
    values, labels = people(BLOCK_ROWS + 401)
    job = bench(split(values, labels))
    job.play()
    monkeypatch.setattr(shapes, "WORTH_COMPILING", np.inf if compiled else 0)
    assert job.audit().ok  # by the other path
    inbox = job.inbox(COORDINATOR)
    sent = inbox.payload(Phase.SUBMIT, SHOP).manifest.sections["rows"].size
    assert sent == len(values) * (4 + 4 + 2 * 8) * word_bits // 8
    found = discriminants(solving.scatter(inbox, job.executor).moments, None).eigenvalues
    assert found == pytest.approx(eigenvalues_of(pooled(values, labels), labels), rel=2e-4)


def rounded(secret, block, column):
    """As cells of a job at the limit of 40 bits, where a cell's standard deviation is 32."""
    rows, job = 2**22, Job(1, "contract", 1, ("a", "b", "c"), 2, PROTECTED)
    sizes = Shapes(PROTECTED, rows, [Shape(1, 1, 1, 2), Shape(1, 1, 1, 0)])
    masks = Masks(b"", [bytes(32)] * 2, {0: bytes(32)})
    prepared = Preparation([], None, rows, np.eye(1), np.eye(1))
    plan = submit.plan_submit(Identity(job, 1, secret), sizes, masks, prepared)
    return submit.to_ring(plan, block, column[:, None])[0].view(np.int64)


def test_a_column_of_two_values_keeps_its_length():
    marks = np.arange(100_000) % 10 == 0
    column = (marks - 0.1) / 0.3
    assert abs(np.mean(np.rint(32 * column) ** 2) / 32**2 - 1) > 0.005
    cells = rounded(bytes(32), 0, column)
    assert np.abs(cells - 32 * column).max() < 1
    assert np.mean(cells**2) / 32**2 == pytest.approx(1, abs=0.0005)


def test_rounding_is_the_same_again_and_differs_by_secret_and_block():
    column = np.full(BLOCK_ROWS, 1 / 64)
    first = rounded(bytes(32), 0, column)
    assert np.array_equal(first, rounded(bytes(32), 0, column))
    for other in (rounded(bytes(32), 1, column), rounded(b"\1" * 32, 0, column)):
        assert np.mean(first == other) == pytest.approx(0.5, abs=0.05)
