"""Columns and parts that tell the label too well to have been known before it."""

from collections.abc import Sequence

import numpy as np

from fedlda.encoding.encoder import Encoder
from fedlda.encoding.features import Feature
from fedlda.encoding.model import Classifier
from fedlda.errors import counted
from fedlda.maths import classify
from fedlda.maths.arrays import Codes, Floats, Indices
from fedlda.report.scores import Projected, labels_of
from fedlda.report.summary import Party
from fedlda.tables.rows import NO_CLASS, Rows

_TOO_GOOD = 0.98  # in AUC
_MOST_APART = 0.5  # of a class, as when only defaults reach collections, though not all of them
_LEAST_OTHERS = 200  # that so many must lie beyond
_MOST_SEPARATION = 0.8  # of all that there could be; a copy with 5% of the labels wrong has this
_SAMPLE_ROWS = 2000
_LEAST_ROWS = 20  # of a class
_MOST_NAMED = 3


def column_leaks(rows: Rows, features: Sequence[Feature]) -> list[str]:
    """Of the initiator's own columns."""
    sample = Rows(rows.table, rows.in_file[_sample(rows.labels, len(rows.classes))], rows.classes)
    if not (len(sample) and features):
        return []
    encoded = np.vstack(list(sample.map(Encoder(rows.table.columns, features), label="Sampling")))
    places: dict[str, list[int]] = {}
    for place, feature in enumerate(features):
        places.setdefault(feature.column, []).append(place)
    told = {
        name: _telling(encoded[:, own], sample.labels, rows.classes) for name, own in places.items()
    }
    notices = [
        f"Column {name!r} may give the label away: {cause} If it is known only after the outcome, "
        "leave it out with `drop`."
        for name, cause in told.items()
        if cause
    ]
    if more := notices[_MOST_NAMED:]:
        notices[_MOST_NAMED:] = [f"The same holds for {counted(len(more), 'more column')}."]
    return notices


def partner_leaks(
    partners: Sequence[Party], known: Classifier, projected: Projected | None
) -> list[str]:
    """By each one's part where that is known, and by its separation."""
    notices, classes = [], known.classes
    for place, partner in enumerate(partners):
        cause, separation = None, (partner.alone or 0) / (len(classes) - 1)
        if projected and projected.parts:
            labels = labels_of(known, projected.rows)
            held = projected.known_to[place] if projected.known_to else True
            sample = _sample(np.where(held, labels, NO_CLASS), len(classes))
            cause = _telling(projected.parts[place][sample], labels[sample], classes)
        if not cause and separation >= _MOST_SEPARATION:
            cause = f"by itself it has {min(separation, 1):.0%} of a perfect separation."
        if cause:
            notices.append(
                f"The part of {partner.name} may give the label away: {cause} Ask whether any of "
                "its columns is known only after the outcome, since the gain would then be false."
            )
    return notices


def _sample(labels: Codes, classes: int) -> Indices:
    """Ascending rows, as many of a rare class as of a common one, and none of a tiny one."""
    most, chosen = max(_SAMPLE_ROWS // classes, _LEAST_ROWS), [np.empty(0, np.intp)]
    for code in range(classes):
        if len(own := np.flatnonzero(labels == code)) >= _LEAST_ROWS:
            chosen.append(own[:: max(len(own) // most, 1)])
    return np.sort(np.concatenate(chosen))


def _telling(values: Floats, labels: Codes, classes: Sequence[str]) -> str | None:
    """How these columns together tell the class that they tell best, if that is too well.

    Half the rows give the weights and the other half judge, or many categories would tell any.
    """
    order, codes = np.argsort(labels, kind="stable"), np.unique(labels)
    if len(codes) < 2 or not values.shape[1]:
        return None
    fitted, measured = order[::2], order[1::2]
    centred = values[fitted] - values[fitted].mean(axis=0)
    members = labels[fitted] == codes[:, None]
    shifts = members @ centred / members.sum(axis=1, keepdims=True)
    weights = shifts / np.maximum(centred.var(axis=0), np.finfo(float).tiny)
    best = np.sum(weights * shifts, axis=1).argmax()
    scores, inside = values[measured] @ weights[best], labels[measured] == codes[best]
    name, others = classes[codes[best]], scores[~inside]
    if (auc := classify.ranking(scores, inside.astype(np.uint8))["auc"]) >= _TOO_GOOD:
        return f"by itself it tells {name!r} from the rest with an AUC of {auc:.3f}."
    apart = np.mean(scores[inside] > others.max())
    if apart >= _MOST_APART and len(others) >= _LEAST_OTHERS:
        return f"in a sample, it sets {apart:.0%} of {name!r} apart from all the rest."
    return None
