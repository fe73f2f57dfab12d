import os
import subprocess
import sys
from itertools import pairwise, starmap
from pathlib import Path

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


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("bits", [40, 48, 64])
@given(seeds, st.integers(0, 13), st.integers(0, 13), st.sampled_from([0, 1, 7, 8, 399, 401, 3600]))
def test_ring_products_equal_numpys(bits, compiled, seed, left, right, rows):
    rng, products = np.random.default_rng(seed), ring.Arithmetic(bits, compiled)

    def same(ours, expected):
        return np.array_equal(ours << 64 - bits, np.asarray(expected) << 64 - bits)

    a, b = (rng.integers(2**64, size=(width, rows), dtype=np.uint64) for width in (left, right))
    a.flags.writeable = False  # as a message's matrices are
    bounds = sorted(rng.integers(rows + 1, size=4).tolist())
    for other in (a, b):
        assert same(products.cross(a, other), a @ other.T)
        expected = [a[:, cut] @ other[:, cut].T for cut in starmap(slice, pairwise(bounds))]
        assert same(products.cross_by_runs(a, other, bounds), expected)
    weights = rng.integers(2**64, size=(right, left), dtype=np.uint64)
    assert same(products.combine(weights, a), weights @ a)


@given(seeds, st.integers(1, 40), st.sampled_from([1, 7, 401, 3600]))
def test_whitening_gives_the_same_bits_compiled_or_not(seed, width, rows):
    rng = np.random.default_rng(seed)
    weights, block = rng.normal(size=(rng.integers(width + 1), width)), rng.random((width, rows))
    plain, compiled = (ring.Arithmetic(compiled=it).combine(weights, block) for it in (False, True))
    assert plain.tobytes() == compiled.tobytes()
    assert np.allclose(plain, weights @ block)


@settings(max_examples=100)
@given(seeds, st.integers(1, 9), st.lists(st.integers(0, 40), min_size=1, max_size=4))
def test_gathered_rows_equal_numpys(seed, width, sizes):
    rng = np.random.default_rng(seed)
    pieces = [rng.choice([np.nan, -3.5, 0.1, 2, 7], (size, width)) for size in sizes]
    whole = np.vstack(pieces)
    rows = rng.permutation(len(whole))[: rng.integers(len(whole) + 1)].astype(np.int32)
    assert np.array_equal(cells.gather(pieces, rows), whole[rows], equal_nan=True)
    assert np.array_equal(cells.gather(pieces, rows.astype(np.uint64)), whole[rows], equal_nan=True)
    assert np.array_equal(cells.by_rows(list(whole.T), len(whole)), whole, equal_nan=True)


def test_nothing_is_read_outside_its_table():
    table = np.ones((3, 2))
    for row in (-1, 3):
        with pytest.raises(IndexError):
            cells.gather([table], np.array([row]))
    for bounds in ([-1, 2], [0, 3], [2, 1]):
        with pytest.raises(ValueError, match="outside"):
            ring.Arithmetic(compiled=True).cross_by_runs(table, table, bounds)


PRODUCTS = """
import sys, numpy as np
from fedlda.maths import ring
rng, compiled = np.random.default_rng(0), ring.Arithmetic(compiled=True)
a, b = rng.integers(2**64, size=(2, 11, 1501), dtype=np.uint64)
assert np.array_equal(compiled.cross(a, b), a @ b.T)
weights, block = rng.random((9, 11)), rng.random((11, 1501))
assert np.array_equal(compiled.combine(weights, block), ring.Arithmetic().combine(weights, block))
print("fedlda.maths.kernels" in sys.modules)
"""


def test_another_processor_with_nowhere_to_cache_gives_the_same_bits():
    """Numba's only place for a cache is then a folder that cannot be made."""
    env = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": f"{os.devnull}/cache",
    }
    assert subprocess.check_output([sys.executable, "-c", PRODUCTS], env=env) == b"True\n"


def test_a_process_that_may_not_make_code_uses_numpy():
    """As under systemd's `MemoryDenyWriteExecute`, which Linux has had as a call since 6.3."""
    deny = "import ctypes, sys; ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and sys.exit(77)"
    ended = subprocess.run([sys.executable, "-c", deny + PRODUCTS], capture_output=True)
    if ended.returncode == 77 or sys.platform != "linux":
        pytest.skip("this system cannot deny executable memory")
    assert (ended.returncode, ended.stdout) == (0, b"False\n"), ended.stderr


def test_a_small_job_and_its_scores_never_load_numba():
    program = """
import sys, fedlda, helpers
frames = helpers.split(*helpers.people(5000))
helpers.fit(frames, epsilon=4).transform(*frames)
print({"numba", "llvmlite"} & set(sys.modules))
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent)
    assert said == b"set()\n"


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
