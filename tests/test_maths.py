import subprocess
import sys

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, modes
from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from fedlda.crypto import keys, tags
from fedlda.maths import cells, classify, ring

seeds = st.integers(0, 2**32)


@settings(max_examples=100)
@given(seeds, st.integers(0, 13), st.integers(0, 13), st.sampled_from([0, 1, 7, 8, 719, 721, 3600]))
def test_ring_products_equal_numpys(seed, left, right, rows):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(2**64, size=(width, rows), dtype=np.uint64) for width in (left, right))
    assert np.array_equal(ring.cross(a, b), a @ b.T)
    assert np.array_equal(ring.cross(a, a), a @ a.T)
    bounds = sorted(rng.integers(rows + 1, size=4).tolist())
    for other in (a, b):
        expected = [a[:, cut] @ other[:, cut].T for cut in map(slice, bounds, bounds[1:])]
        assert np.array_equal(ring.cross_by_runs(a, other, bounds), expected)
    weights = rng.integers(2**64, size=(right, left), dtype=np.uint64)
    assert np.array_equal(ring.combine(weights, a), weights @ a)


@settings(max_examples=100)
@given(seeds, st.integers(0, 9), st.lists(st.integers(0, 40), min_size=1, max_size=4))
def test_gathered_and_encoded_rows_equal_numpys(seed, width, sizes):
    rng = np.random.default_rng(seed)
    pieces = [rng.choice([np.nan, -3.5, 0.1, 2, 7], (size, width)) for size in sizes]
    whole = np.vstack(pieces)
    rows = rng.permutation(len(whole))[: rng.integers(len(whole) + 1)].astype(np.int32)
    assert np.array_equal(cells.gather(pieces, rows), whole[rows], equal_nan=True)
    assert np.array_equal(cells.gather(pieces, rows.astype(np.uint64)), whole[rows], equal_nan=True)
    assert np.array_equal(cells.columns_of(whole, rows), whole[rows].T, equal_nan=True)
    assert np.array_equal(cells.by_rows(list(whole.T), len(whole)), whole, equal_nan=True)
    places = rng.permutation(width)
    rules = cells.Rules([cells.Rule(place, -1, 3, 2, 0.3, 9, 0.01) for place in places])
    x = whole[rows][:, places].T
    expected = np.where(np.isnan(x), 9, np.where(x == 2, 1, x.clip(-1, 3)) - 0.3) - 0.01
    assert np.array_equal(rules.apply(np.asfortranarray(whole), rows), expected)


def test_no_kernel_reads_outside_its_table():
    table = np.ones((3, 2))
    for row in (-1, 3):
        with pytest.raises(IndexError):
            cells.gather([table], np.array([row]))
        with pytest.raises(IndexError):
            cells.columns_of(table, np.array([row]))
    with pytest.raises(IndexError):
        cells.Rules([cells.Rule(2)]).apply(table, np.array([0]))
    for bounds in ([-1, 2], [0, 3], [2, 1]):
        with pytest.raises(ValueError, match="outside"):
            ring.cross_by_runs(table, table, bounds)


def test_a_processor_without_wide_multiplies_gives_the_same_bits():
    program = """
import hashlib, sys, numpy as np
from fedlda.maths import jit, ring
name, features = jit.processor()
lacking = ",".join(f for f in features.split(",") if not f.startswith(tuple(sys.argv[1:])))
jit.processor = lambda: ("generic" if sys.argv[1:] else name, lacking)
rng = np.random.default_rng(0)
a, b = rng.integers(2**64, size=(2, 11, 1501), dtype=np.uint64)
assert np.array_equal(ring.cross(a, b), a @ b.T) and np.array_equal(ring.cross(a, a), a @ a.T)
print(hashlib.sha256(ring.combine(rng.random((9, 11)), rng.random((11, 1501))).copy()).hexdigest())
"""
    here, *there = (
        subprocess.check_output([sys.executable, "-c", program, *dropped], text=True)
        for dropped in ([], ["+avx512", "+avx10", "+amx", "+evex"], ["+"])
    )
    assert there == [here, here]


@settings(max_examples=100)
@given(st.binary(min_size=32, max_size=32), st.lists(st.binary(max_size=70), max_size=20))
def test_tags_are_the_librarys_cmac(key, messages):
    ours = tags.cmac_all(key, b"".join(messages), np.array([len(m) for m in messages], np.int64))
    for tag, message in zip(ours, messages, strict=True):
        reference = CMAC(AES(key))
        reference.update(message)
        assert tag.tobytes() == reference.finalize()


pairs = st.sets(st.tuples(st.integers(0, 6), st.sampled_from([1, 2**64 - 1])))


@settings(max_examples=100)
@given(pairs, pairs)
def test_tags_that_share_a_first_word_are_told_apart(held, wanted):
    table, queries = (np.array(list(s), np.uint64).reshape(-1, 2) for s in (held, wanted))
    table = table[tags.sort_order(table)]
    assert tags.is_sorted_set(table)
    places, found = tags.locate(table, queries)
    assert {tuple(tag) for tag in table[places[found]].tolist()} == held & wanted
    assert np.array_equal(table[places[found]], queries[found])


@given(st.binary(min_size=32, max_size=32), st.sampled_from([0, 1, 4, 5, 7, 300_001]), seeds)
def test_masks_are_the_librarys_aes_ctr(key, words, block):
    stream = Cipher(AES(key), modes.CTR((block << 64).to_bytes(16))).encryptor()
    assert keys.expand(key, (words,), block).tobytes() == stream.update(bytes(8 * words))


def test_mask_blocks_never_repeat():
    blocks = [keys.expand(bytes(32), (40, 3600), number) for number in range(3)]
    assert len(np.unique(blocks)) == 3 * 40 * 3600


def test_framing_keeps_fields_apart():
    assert keys.commit("x", b"ab", b"c") != keys.commit("x", b"a", b"bc")


def test_rotations_are_orthogonal_and_uniform():
    turns = np.array([keys.rotation(keys.commit("test", n), np.eye(3)) for n in range(600)])
    assert np.allclose(turns @ turns.mT, np.eye(3))
    # One coordinate of a uniform point on the sphere is uniform.
    assert stats.kstest(turns[:, 0, 0], stats.uniform(-1, 2).cdf).pvalue > 0.001


@given(seeds)
def test_auc_and_ks_with_ties(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(60, dtype=np.uint8) % 2
    scores = (rng.normal(size=60) + rng.normal() * labels).round()
    odds = classify.log_odds(scores[:, None], np.array([[0.0], [1.0]]), np.ones(2) / 2)
    found = classify.ranking(odds[:, 1] - odds[:, 0], labels)
    assert found["auc"] == pytest.approx(roc_auc_score(labels, scores))
    gap = stats.ks_2samp(scores[::2], scores[1::2], method="asymp").statistic
    assert found["ks"] == pytest.approx(gap)
