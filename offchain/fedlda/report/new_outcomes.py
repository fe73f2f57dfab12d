"""The outcomes in a scored batch, which are evidence only if they fit the model and are new."""

import numpy as np

from fedlda.crypto.keys import commit
from fedlda.encoding.model import Classifier, Model, TrainedRows
from fedlda.errors import counted
from fedlda.maths.arrays import Codes, Floats, Indices, Ring
from fedlda.report.quality import LABELLED, SEEN
from fedlda.report.scores import Outcomes, Projected, labels_of, outcomes_of
from fedlda.tables.people import row_tags
from fedlda.tables.rows import NO_CLASS, Rows

_MARKED_ROWS = 2048
_FEW_SEEN = 0.02  # of the rows measured: fewer hardly move a figure
_MOST_NAMES = 5


def mark_training(rows: Rows, alone: Floats, training: Rows, salt: bytes) -> TrainedRows:
    """What lets the initiator's model know its training rows again. `alone` is for `rows`."""
    evenly = np.linspace(0, len(training) - 1, min(len(training), _MARKED_ROWS), dtype=int)
    sample = np.searchsorted(rows.in_file, training.in_file[evenly])
    marks = np.sort(_marks(rows, alone, sample, salt))
    return TrainedRows(len(training), marks.astype("<u8").tobytes())


def new_outcomes(model: Model, projected: Projected) -> tuple[Outcomes | None, list[str]]:
    """With a notice of any rows that are left out, or that flatter the model."""
    known, rows = model.classifier, projected.rows
    assert known
    if not rows.classes:
        return None, []
    labels = labels_of(known, rows)
    fits, notices = _judge_labels(known, rows, labels)
    if not (fits and (labelled := labels != NO_CLASS).any()):
        return None, notices
    seen = _share_seen(model, projected, np.flatnonzero(labelled))
    if seen > _FEW_SEEN:
        notices.append(
            f"The model was trained on about {seen:.0%} of the labelled rows, so their figures "
            "flatter it, and no gain is given. To measure one, score only new rows."
        )
    return outcomes_of(model, projected, SEEN if seen > _FEW_SEEN else LABELLED), notices


def _judge_labels(known: Classifier, rows: Rows, labels: Codes) -> tuple[bool, list[str]]:
    """Strange labels beside a missing class mean another coding, such as 1 and 2 for 0 and 1."""
    counts = np.bincount(rows.labels[labels == NO_CLASS], minlength=len(rows.classes)).tolist()
    strange = {name: n for name, n in zip(rows.classes, counts, strict=True) if name and n}
    if not strange:
        return True, []
    said = (
        f"Column {known.label!r} has {_listed(list(strange))} on "
        f"{counted(sum(strange.values()), 'row')}, but the model's classes are "
        f"{_listed(known.classes)}."
    )
    if np.bincount(labels, minlength=NO_CLASS)[: len(known.classes)].all():
        return True, [f"{said} Those rows are scored, but left out of the figures."]
    return False, [f"{said} Nothing is measured. Are the outcomes coded as they were in training?"]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more


def _share_seen(model: Model, projected: Projected, places: Indices) -> float:
    """Of these rows, as far as the model's sample of its training rows shows."""
    if not (trained := model.trained_rows):
        return 0.0
    sample = np.frombuffer(trained.marks, "<u8")
    marks = _marks(projected.rows, projected.alone, places, model.salt)
    return min(1.0, float(np.isin(marks, sample).mean()) * trained.count / len(sample))


def _marks(rows: Rows, alone: Floats, places: Indices, salt: bytes) -> Ring:
    """Of the ID and the initiator's own score, since a person may come back with other values."""
    tags = row_tags(rows.table, rows.in_file[places], commit("trained rows", salt))
    millionths = np.round(1e6 * alone[places, :1].sum(axis=1).clip(-1e9, 1e9))
    marks: Ring = tags + millionths.astype(np.int64).view(np.uint64)
    return marks
