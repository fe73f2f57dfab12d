import numpy as np
import pytest
from msgspec.structs import replace

from fedlda.encoding.columns import Column
from fedlda.encoding.effects import effects
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.features import Feature, choose_features, tally
from fedlda.encoding.reasons import NO_COLUMN, Reasons, directions, strongest
from fedlda.maths.classify import log_odds

COLUMNS = [Column("a", "number"), Column("b", "category", ("x", "y", "z")), Column("c", "number")]
ROWS = np.arange(3000)


def party(curves, seed=0):
    rng = np.random.default_rng(seed)
    cells = np.column_stack([rng.lognormal(size=3000), ROWS % 5 % 3, rng.normal(size=3000)])
    cells[::7, 0] = np.nan
    features = choose_features(COLUMNS, [tally(COLUMNS, cells, ROWS, curves)], 3000, True, curves)
    scales = Encoder(COLUMNS, features[0])(cells).std(axis=0)
    return cells, [
        replace(feature, scale=scale, weights=tuple(rng.normal(size=2)))
        for feature, scale in zip(features[0], scales, strict=True)
    ]


def moves(cells, features):
    """(rows, columns, components), one column at a time."""
    grouped = [[f for f in features if f.column == column.name] for column in COLUMNS]
    return np.stack([Encoder(COLUMNS, its)(cells) @ [f.weights for f in its] for its in grouped], 1)


def test_the_reasons_of_several_parties_are_the_largest_pushes_toward_the_predicted_class():
    parties = [party(True), party(False, seed=1)]
    moved = np.hstack([moves(*one) for one in parties])
    centroids, reduced = np.array([[1.0, 0], [-1, 1], [0, -1]]), moved.sum(axis=1)
    odds = log_odds(reduced, centroids, np.array([0.5, 0.3, 0.2]))
    toward, along = directions(reduced, centroids, odds)
    second, first = np.argsort(odds, axis=1)[:, -2:].T
    pushes = np.einsum("rck,rk->rc", moved, centroids[first] - centroids[second])
    ranked = strongest(
        [
            Reasons(COLUMNS, features[::-1], 4, 3 * seat)(cells, ROWS, along)
            for seat, (cells, features) in enumerate(parties)
        ]
    )
    expected = -np.sort(-pushes, axis=1)[:, :4].clip(max=0)
    assert np.array_equal(toward, first) and ranked["push"] == pytest.approx(expected, abs=1e-9)
    places = np.array([2, 1, 0, 5, 4, 3])[np.argsort(-pushes, axis=1)[:, :4]]
    assert np.array_equal(ranked["column"], np.where(expected > 1e-9, places, NO_COLUMN))


def test_a_risky_applicant_who_is_still_predicted_to_pay_gets_adverse_reasons():
    columns = [Column(name, "number") for name in ("arrears", "income", "debt")]
    features = [
        Feature(column.name, "number", 0.0, weights=(weight,))
        for column, weight in zip(columns, (1.0, -1.0, 1.0), strict=True)
    ]
    cells, centroids = np.array([[1, 1.5, 1.2], [1, 3, np.nan]]), np.array([[-0.1], [0.9]])
    reduced = np.nan_to_num(cells) @ [[1], [-1], [1]]
    odds, reasons = (
        log_odds(reduced, centroids, np.array([0.9, 0.1])),
        Reasons(columns, features, 2),
    )
    assert odds.argmax(axis=1).tolist() == [0, 0]
    toward, along = directions(reduced, centroids, odds)
    assert toward.tolist() == [1, 0]
    assert reasons(cells, np.arange(2), along)["column"].tolist() == [[2, 0], [1, NO_COLUMN]]
    along = directions(reduced, centroids, odds, toward=1)[1]
    assert reasons(cells, np.arange(2), along)["column"].tolist() == [[2, 0], [0, NO_COLUMN]]


def test_without_classes_the_longest_moves_come_first():
    cells, features = party(True)
    lengths = np.linalg.norm(moves(cells, features), axis=2)[::2]
    ranked = Reasons(COLUMNS, features, 5)(cells, ROWS[::2])
    assert np.array_equal(ranked["column"][:, :3], np.argsort(-lengths, axis=1))
    assert np.all(ranked["column"][:, 3:] == NO_COLUMN)
    assert Reasons(COLUMNS, [], 2)(cells, ROWS[:1])["column"].tolist() == [[NO_COLUMN] * 2]


@pytest.mark.parametrize("curves", [False, True])
def test_effects_are_what_the_model_does_to_rows(curves):
    (cells, features), direction = party(curves), np.array([0.6, -0.8])

    def push(place, value):
        return (moves(np.full((1, 3), value), features) @ direction)[0, place]

    found = effects(features, direction)
    sizes = (moves(cells, features) @ direction).std(axis=0)
    assert [effect.size for effect in found] == pytest.approx(sorted(sizes, reverse=True))
    a, b, c = sorted(found, key=lambda effect: effect.column)
    assert dict(b.levels) == pytest.approx(
        {f"b = {name}": push(1, float(code)) for code, name in enumerate("xyz")}
    )
    if not curves:
        assert c.slope == pytest.approx((push(2, 1.0) - push(2, 0.0)) * cells[:, 2].std())
        return
    own = [feature for feature in features if feature.column == "a"]
    values = np.array([[knot, 0, 0] for knot, _ in a.points] + [[np.nan, 0, 0]])
    expected = Encoder(COLUMNS, own)(values) @ [f.weights for f in own] @ direction
    assert len(a.points) == 5
    assert [y for _, y in a.points + a.levels] == pytest.approx(expected)
