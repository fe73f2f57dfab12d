"""The protected result: its bound, its noise, what a participant sees, and what it costs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs
from scipy import stats
from scipy.linalg import block_diag
from sklearn.datasets import load_iris

from bench import BANK, COORDINATOR, SHOP, TELCO, Crash, acting, corrupt
from fedlda import InputError
from fedlda.agents.consent import Consent, Trust
from fedlda.agents.folder import Folder
from fedlda.audit.agreement import same_projection
from fedlda.crypto.keys import commit
from fedlda.errors import Reason, Refusal
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.maths import budget
from fedlda.maths.lda import Moments, discriminants
from fedlda.maths.shapley import NoShares
from fedlda.protocol import guards, protection, publish, solve
from fedlda.protocol.sums import ParticipantSums
from fedlda.tasks.creation import describe_spending
from fedlda.wire import messages
from helpers import fit, people, read_json, split
from sums_only import scatter_of, white

MU = budget.mu_of(4)


def test_mu_gives_the_stated_delta():
    """By its definition: the most that any event gains over e^epsilon times its other chance."""
    for epsilon in (0.5, 4, 8):
        at = np.linspace(-15, 15, 300_001)
        gain = stats.norm.pdf(at, budget.mu_of(epsilon)) - np.exp(epsilon) * stats.norm.pdf(at)
        assert np.trapezoid(gain.clip(0), at) == pytest.approx(1e-5, rel=1e-3)
    assert (round(MU, 2), round(budget.best_guess(4), 2)) == (0.92, 0.68)
    assert budget.mu_of(budget.combined([4] * 9)) == pytest.approx(3 * MU)


HOSTILE = {
    "heavy tails": lambda rng, n, d: rng.standard_cauchy((n, d)),
    "markers": lambda rng, n, d: np.eye(n, d)[rng.permutation(n)] + 1e-6 * rng.normal(size=(n, d)),
    "one in each fold": lambda rng, n, d: (np.arange(n)[:, None] % 40 == np.arange(d)) * 1.0,
    "one far row": lambda rng, n, d: rng.normal(size=(n, d)) + 1e6 * (np.arange(n) == 7)[:, None],
}


@pytest.mark.parametrize("kind", HOSTILE)
@given(seed=st.integers(0, 999), width=st.integers(1, 8), folds=st.integers(1, 20))
def test_no_row_moves_the_sums_by_more_than_the_noise_covers(kind, seed, width, folds):
    rng = np.random.default_rng(seed)
    blocks = [white(HOSTILE[kind](rng, 400, width)) for _ in range(3)]
    scatter = scatter_of(blocks, rng.integers(3, size=400), folds)
    for block, cut in zip(blocks, scatter.folds, strict=True):
        assert np.sum(block * np.linalg.solve(protection.envelope(cut), block.T).T, 1).max() <= 1
    root = protection.add_noise(scatter, 4, bytes(32)).noise_root
    moved = 2 * np.sum(np.linalg.solve(root, np.hstack(blocks).T) ** 2, axis=0).max()
    assert moved <= 15 / 16 * MU**2


def test_the_noise_has_the_stated_size():
    """Half the noise, or 10% less, fails each of these."""
    values, labels = people(20_000, 5, 2)
    scatter = scatter_of([white(values[:, :2]), white(values[:, 2:])], labels, 100)
    drawn = [protection.add_noise(scatter, 4, commit("trial", n)) for n in range(600)]
    roots = [np.linalg.cholesky(protection.envelope(cut)) for cut in scatter.folds]
    undo = np.linalg.inv(block_diag(*roots))
    # Of two classes, taking off the mean leaves half the variance.
    standard = {
        "sums": [
            undo @ (one.class_sums - scatter.class_sums)[0] / (2 / (15 / 16)) ** 0.5
            for one in drawn
        ],
        "counts": [(one.counts - scatter.counts)[0] / 4 for one in drawn],
        "St": [(undo @ (one.products - scatter.products) @ undo.T)[:2, 2:] for one in drawn],
    }
    for name, noise in standard.items():
        noise = MU * np.ravel(noise)
        assert 0.93 < noise.std() < 1.07, name
        assert stats.kstest(noise / noise.std(), "norm").pvalue > 0.001, name


@pytest.mark.parametrize("terms", [{"joint": True}, {"holdout": 0.2, "shrinkage": "auto"}])
@pytest.mark.parametrize("sizes", [(256, 128, 16), (399, 0, 1)])
@pytest.mark.usefixtures("fixed_secrets")
def test_given_the_noisy_sums_a_participant_sees_no_label(bench, monkeypatch, terms, sizes):
    """One label changes: a count crosses a size of integer, or a class loses its only row."""
    labels = np.repeat([0, 1, 2], sizes)
    frames = split(people()[0] + labels[:, None], labels)
    frames[BANK].loc[frames[BANK]["id"].isin(["s0-0", "s0-1"]), "y"] = [1, 2]
    first, honest = [], protection.add_noise

    def same_sums(*given):
        noisy = honest(*given)
        first.append(noisy)
        return replace(noisy, class_sums=first[0].class_sums, counts=first[0].counts)

    def seen(job):
        job.play()
        summary = read_json(job.out(SHOP) / "summary.json")
        del summary["job"], summary["result_hash"]
        inbox = job.inbox(SHOP)
        sizes = {
            (*key, name): section.size
            for key, post in job.history.posts.items()
            if post.cid
            for name, section in inbox.payload(*key).manifest.sections.items()
        }
        result = structs.replace(inbox.result, centroids_hash=b"", working_hash=b"")
        own = job.inbox(COORDINATOR).own_weights.scalings.tobytes()
        return (summary, sizes, result, job.history.phase), own

    monkeypatch.setattr(protection, "add_noise", same_sums)
    job = bench(frames, epsilon=4, **terms)
    before, own = seen(job)
    changed = frames[BANK]["id"] == ("p1" if sizes[1] else "p399")
    frames[BANK].loc[changed, "y"] = 1
    after, other = seen(job.again(frames, epsilon=4, **terms))
    assert after == before and before[-1] is Phase.DONE
    assert other != own


def test_a_participant_cannot_open_or_guess_what_the_exact_sums_give(bench):
    job = bench(epsilon=4)
    job.play()
    theirs, ours = job.inbox(SHOP), job.inbox(COORDINATOR)
    sections = theirs.payload(Phase.SOLVE, COORDINATOR).manifest.sections
    salts = []
    for name in ("result", "centroids", "working"):
        assert (SHOP in dict(sections[name].keys)) == (name == "result")
        sent = ours.read(Phase.SOLVE, COORDINATOR, name, bytes)
        salts.append(messages.decode(sent, publish.Salted).salt)
    assert len(set(salts)) == 3


def test_every_reader_gets_the_same_shares_in_whole_percent(bench):
    job = bench(split(*people(2000)), epsilon=4)
    ended = job.play()
    readers = ended[BANK].summary, ended[SHOP].summary, ended[COORDINATOR], job.audit()
    first, *others = (
        [(p.share, p.share_error, p.shapley, p.alone, p.without) for p in reader.parties]
        for reader in readers
    )
    assert others == [first] * 3
    assert all(
        round(share, 2) == share and round(error, 2) == error > 0 for share, error, *_ in first
    )


def in_own(name):
    def change(solution):
        return {"own": replace(solution.own, **{name: getattr(solution.own, name) * 1.001})}

    return change


FALSE_RESULTS = {
    "the initiator's weights": in_own("scalings"),
    "its centroids": in_own("centroids"),
    "its covariance": in_own("spread"),
    "a share": lambda found: {"worth": found.worth + np.outer([1, -1, 0], [0, 0.01, 0, 0, 0])},
    "an error": lambda found: {"worth": found.worth * [1, 1, 1, 1, 2]},
    "no shares": lambda found: {"worth": NoShares.NOISE},
    "a coverage": lambda found: {"coverage": [*found.coverage[:2], 0.9]},
}


@pytest.mark.parametrize("lie", FALSE_RESULTS)
def test_the_audit_catches_a_false_figure(bench, monkeypatch, lie):
    def false(solution, *_):
        return replace(solution, **FALSE_RESULTS[lie](solution))

    corrupt(monkeypatch, COORDINATOR, solve, "solve", false)
    job = bench(split(*people(1000)), epsilon=8)
    job.play()
    assert job.history.phase is Phase.DONE and job.accused() == {COORDINATOR}


@pytest.mark.usefixtures("fixed_secrets")
@pytest.mark.parametrize(
    ("rows", "columns", "classes", "curves", "step"),
    [
        (600, 12, 2, True, "drop `curves`"),
        (600, 6, 20, False, "merge classes"),
        (600, 90, 2, False, "leave out columns"),
        (80, 6, 2, False, "more shared rows"),
    ],
)
def test_where_noise_leaves_no_shares_the_finding_names_a_step(
    rows, columns, classes, curves, step
):
    values, labels = people(rows, columns, classes)
    summary = fit(split(np.roll(values, 1, axis=0), labels), epsilon=4, curves=curves).summary
    assert "noise" in summary.finding and step in summary.finding
    assert {party.share for party in summary.parties} == {None}


@pytest.mark.usefixtures("fixed_secrets")
def test_the_finding_says_when_noise_hides_what_the_partners_add():
    values, labels = people(1500, 3, 2)
    frames = split(values + np.outer(labels, [3, 0, 0]), labels, [2, 1], strangers=0)
    frames[SHOP] = frames[SHOP][["id"]].assign(town=[f"town {i % 60}" for i in range(1500)])
    finding = fit(frames, epsilon=4).summary.finding
    assert "hides what the partners add" in finding and "merge rare categories:" in finding


@pytest.mark.parametrize("cheat", ["left out", "drawn again", "halved"])
def test_the_audit_catches_other_noise(bench, monkeypatch, cheat):
    honest = solve.solve

    def other(_, shapes, scatter, coverage, seed):
        epsilon = {"left out": None, "drawn again": 4, "halved": 9}[cheat]
        shapes = replace(shapes, terms=replace(shapes.terms, epsilon=epsilon))
        return honest(shapes, scatter, coverage, bytes(32) if cheat == "drawn again" else seed)

    corrupt(monkeypatch, COORDINATOR, solve, "solve", other)
    job = bench(epsilon=4)
    job.play()
    assert job.history.phase is Phase.DONE and job.accused() == {COORDINATOR}


def test_a_restart_draws_the_same_noise(bench, monkeypatch):
    drawn, journal = [], Folder.journal

    def crashing(folder, phase, entry):
        if phase is Phase.SOLVE and len(drawn) < 2:
            raise Crash
        journal(folder, phase, entry)

    corrupt(
        monkeypatch, COORDINATOR, protection, "add_noise", lambda it, *_: drawn.append(it) or it
    )
    monkeypatch.setattr(Folder, "journal", crashing)
    job = bench(epsilon=4)
    job.play()
    assert np.array_equal(*(one.class_sums for one in drawn)) and job.audit().ok


@pytest.mark.usefixtures("fixed_secrets")
def test_noise_fades_as_rows_grow():
    values, labels = people(30_000, classes=2)
    frames = split(values, labels)
    exact, noisy = fit(frames).summary, fit(frames, epsilon=4).summary
    assert exact.privacy is None and "68%" in noisy.describe()
    assert noisy.eigenvalues == pytest.approx(exact.eigenvalues, rel=0.1)
    assert noisy.eigenvalues != pytest.approx(exact.eigenvalues, rel=1e-5)
    assert (noisy.privacy.epsilon, noisy.privacy.delta) == (4, 1e-5)
    assert noisy.privacy.noise_share < 0.02


@pytest.mark.parametrize("absent", [False, True], ids=["iris", "a class with no shared rows"])
@pytest.mark.usefixtures("fixed_secrets")
def test_a_small_job_is_finite_and_says_that_it_is_noisy(absent):
    frames = split(*load_iris(return_X_y=True), [2, 2])
    if absent:
        frames[BANK].loc[frames[BANK]["id"].str.startswith("s"), "y"] = 3
    fitted = fit(frames, epsilon=4)
    assert np.isfinite(fitted.transform(*frames).filter(regex="^(ld|p_)").to_numpy()).all()
    assert fitted.summary.privacy.noise_share > 0.1
    assert "Noise costs much" in fitted.summary.describe()
    assert any("Class '3' has only 0" in notice for notice in fitted.summary.notices) == absent


@pytest.mark.parametrize("skipped", ["class", "width", "parts"])
def test_the_coordinator_stops_parties_that_skip_their_guards(bench, monkeypatch, skipped):
    values, labels = people(200, 60 if skipped == "width" else 6)
    if skipped == "class":
        labels[:3] = 3, 4, 5
    honest = guards._guard_exact, guards.check_parts

    def only_at_the_coordinator(guard):
        return lambda *given: guard(*given) if getattr(acting, "seat", 3) not in (0, 1, 2) else None

    monkeypatch.setattr(guards, "_guard_exact", only_at_the_coordinator(honest[0]))
    monkeypatch.setattr(guards, "check_parts", only_at_the_coordinator(honest[1]))
    job = bench(split(values, labels, [values.shape[1] - 2, 1, 1]), joint=skipped == "parts")
    job.play()
    complaint = job.history.complaint
    assert (complaint.sender, complaint.reason) == (COORDINATOR, Reason.GUARD)
    assert job.accused() == ({BANK} if skipped == "class" else set())


@pytest.mark.parametrize(
    ("terms", "consent", "seats"),
    [
        ({"epsilon": 4}, {}, []),
        ({}, {}, [BANK, SHOP]),
        ({"epsilon": 8}, {}, [BANK, SHOP]),
        ({"epsilon": 8}, {"epsilon": 8}, []),
        ({"epsilon": 8}, {"exact": True}, []),
        ({"epsilon": 4}, {"epsilon": 2}, [BANK, SHOP]),
        ({"epsilon": 4, "keep_unmatched": True}, {}, [SHOP]),
        ({"epsilon": 4, "holdout": 0.3}, {"holdout": 0.2}, [SHOP]),
        ({"epsilon": 4, "holdout": 0.2}, {"holdout": 0.3}, []),
    ],
)
def test_who_must_repeat_a_term(terms, consent, seats):
    job, refusing = Job(1, "", 1, tuple("abcde"), 3, Terms(**terms)), []
    for seat in (BANK, SHOP):
        try:
            Consent(Trust(("d",), ("e",), ("c",)), **consent).check(job, seat)
        except InputError:
            refusing.append(seat)
    assert refusing == seats


@pytest.mark.usefixtures("fixed_secrets")
@pytest.mark.parametrize("rare", ["outlier", "towns"])
def test_something_rare_at_two_parties_does_not_flatten_the_odds(rare):
    """The gap between two correlated columns, one at each party, tells the classes apart."""
    rng, rows = np.random.default_rng(0), 20_000
    labels, common = (rng.random(rows) < 0.25) * 1, rng.normal(size=(rows, 1))
    values = common + 0.6 * rng.normal(size=(rows, 2)) + np.outer(labels, [1.2, 0])
    frames, chances = split(values, labels, [1, 1], strangers=0), np.arange(1, 81) ** -1.7
    for frame in frames:
        if rare == "outlier":
            frame["amount"] = np.where(frame.index == 0, 9999, rng.normal(size=rows))
        else:
            frame["town"] = "town " + rng.choice(80, rows, p=chances / chances.sum()).astype(str)
    exact, noisy = (fit(frames, epsilon=epsilon).summary for epsilon in (None, 4))
    if rare == "outlier":
        assert noisy.eigenvalues == pytest.approx(exact.eigenvalues, rel=0.15)
    else:  # so many rare columns hide the correlation, and must leave each party's own signal
        assert noisy.quality.pooled["auc"] > noisy.quality.alone["auc"]
        assert noisy.eigenvalues[0] > exact.eigenvalues[0] / 4 and "costs much" in noisy.describe()


@pytest.mark.parametrize("components", [None, 1])
def test_tied_eigenvalues_do_not_make_an_honest_coordinator_wrong(components):
    """Another machine's arithmetic turns W within the tie; a turn out of it is still caught."""
    means = np.vstack([np.diag([1, 1, 0.5]), -np.diag([1, 1, 0.5])])
    solved = []
    for seed in (0, 1):
        error = 1e-15 * np.random.default_rng(seed).normal(size=means.shape)
        moments = Moments(np.eye(3), means + error, np.full(6, 10))
        solved.append(discriminants(moments, None))
    every, theirs = (
        solved[0].keeping(moments, None, None),
        solved[1].keeping(moments, components, None),
    )
    kept = len(theirs.eigenvalues)
    assert not np.allclose(np.abs(every.scalings[:, :kept]), np.abs(theirs.scalings), atol=0.01)
    assert same_projection(moments.total, every, kept, theirs)
    turn = np.array([[0.9999, 0, -0.0141], [0, 1, 0], [0.0141, 0, 0.9999]])[:, :kept]
    turned = replace(theirs, scalings=every.scalings @ turn, centroids=every.centroids @ turn)
    assert not same_projection(moments.total, every, kept, turned)


@pytest.mark.usefixtures("fixed_secrets")
def test_side_figures_are_too_coarse_to_read_a_partner_from(bench):
    values, labels = people(2000, 4, 5)
    labels[0] = 5
    frames, seen = split(values, labels, [2, 2]), []
    for target in (0.0, 9.0):
        frames[SHOP].loc[frames[SHOP]["id"] == "p0", "x3"] = target
        job = bench(frames, epsilon=4, shrinkage=1, joint=True, accept_exposure=True)
        job.folder /= str(target)
        seen.append(job.play()[BANK].summary)
    # In a class of its own, that row would add 0.04 to its holder's worth.
    assert abs(seen[0].parties[SHOP].alone - seen[1].parties[SHOP].alone) < 0.01
    assert seen[1].privacy.noise_share == round(seen[1].privacy.noise_share, 2)
    inbox = job.inbox(COORDINATOR)
    sent = inbox.sums(SHOP, ParticipantSums)
    told = np.linalg.svdvals(np.frombuffer(sent.root).reshape(2, 2))[0] ** 2 - 1
    shared = frames[SHOP][frames[SHOP]["id"].str.startswith("p")]
    assert 1e-7 < abs(told - abs(shared["x2"].corr(shared["x3"]))) < 0.25


def test_earlier_jobs_add_up_even_one_that_was_stopped_in_solve(bench, monkeypatch):
    def spending():
        return describe_spending(job.ledger, job.addresses[0], job.addresses[1:2], job.terms)

    def stop(*_):
        raise Refusal(Reason.OWN_DATA, "stopped")

    job = bench(epsilon=4)
    job.play(absent=[TELCO])
    assert "first training job" in spending()
    job.again(epsilon=4).play()
    job.scoring().play()
    corrupt(monkeypatch, COORDINATOR, solve, "solve", stop)
    job.again(epsilon=4).play()
    assert (
        "2 earlier jobs" in spending() and f"{budget.combined([4] * 3) + 0.005:.2f}" in spending()
    )
    job.again()
    assert "nothing is promised" in spending()
