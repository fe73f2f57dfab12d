import numpy as np
import pytest

from fedlda import InputError
from helpers import assert_same_up_to_sign, fit, in_people_order, people, pooled, split


def with_small_class(rows, widths, size):
    values, labels = people(rows, sum(widths), 2)
    labels[-size:] = 2
    return split(values, labels, widths)


@pytest.mark.parametrize(
    ("frames", "terms", "cause"),
    [
        (split(*people(19, 3, 2)), {}, "Only 19 rows are shared"),
        (with_small_class(200, [2, 2], 4), {}, "Class '2' has only 4"),
        (split(*people(60, 18), [2, 16]), {}, "more than a quarter"),
        (split(*people(60, 33)), {}, "more than half"),
        (with_small_class(200, [2, 11], 5), {}, "more than twice the 5 rows"),
        (split(*people(100, 4), [0, 4]), {}, "whole projection"),
        (split(*people(100, 6), [4, 1, 1]), {"joint": True}, "could work out their rows"),
    ],
)
def test_a_guard_names_its_cause_and_can_be_lifted(frames, terms, cause):
    with pytest.raises(InputError, match=cause):
        fit(frames, **terms)
    assert len(fit(frames, accept_exposure=True, **terms).eigenvalues_)


def test_a_column_that_marks_a_few_people_is_left_out():
    values, labels = people()
    values[:, 5], values[:, 6] = np.arange(400) < 4, np.arange(400) < 5
    frames = split(values, labels)
    fitted = fit(frames)
    assert any("'x5' is left out" in notice for notice in fitted.summary.notices)
    assert_same_up_to_sign(
        in_people_order(fitted.reduced, 400), pooled(np.delete(values, 5, 1), labels)
    )
    exposed = fit(frames, accept_exposure=True)
    assert_same_up_to_sign(in_people_order(exposed.reduced, 400), pooled(values, labels))


@pytest.mark.parametrize(
    ("rare", "groups"),
    [("cccddd", [("a",), ("b",), ("c", "d")]), ("ccdd", [("a", "c", "d"), ("b",)])],
)
def test_rare_categories_are_pooled(tables, rare, groups):
    shared = tables[1]["id"].str.startswith("p")
    tables[1]["kind"] = "c"  # rows that are not shared do not count
    tables[1].loc[shared, "kind"] = list((rare + "b" * 100).ljust(400, "a"))
    features = fit(tables).models["participant1"].features
    assert [feature.categories for feature in features if feature.column == "kind"] == groups
