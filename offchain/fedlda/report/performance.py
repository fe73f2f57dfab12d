"""How well a model ranks and predicts, as a report shows it: ROC curves and score bands."""

from dataclasses import dataclass

import numpy as np

from fedlda.encoding.model import Classifier
from fedlda.maths import classify, validation
from fedlda.maths.arrays import Floats
from fedlda.maths.validation import Band
from fedlda.report import charts
from fedlda.report.charts import Chart
from fedlda.report.scores import Outcomes, Projected

_MOST_CURVES = 7


@dataclass(frozen=True)
class Performance:
    event: str | None  # of two classes, the one that the curves and bands are about
    roc: Chart | None
    curves: list[tuple[str, str]]  # each one's name and colour
    bands: list[Band]
    sample: int | None


@dataclass(frozen=True)
class Batch:
    """What a scoring job predicted."""

    event: str | None
    spread: Chart
    classes: list[tuple[str, float, float]]  # mean probability, and share of the training rows


def event_of(known: Classifier) -> int | None:
    """Of two classes the rarer, such as a default; or the second, if neither is."""
    return int(known.priors[1] <= known.priors[0]) if len(known.classes) == 2 else None


def performance(known: Classifier, outcomes: Outcomes) -> Performance:
    """Past two classes, curves are of each against the rest, and bands of the predicted one."""
    chosen = charts.sample(len(outcomes.labels))
    sample = len(chosen) if len(chosen) < len(outcomes.labels) else None
    odds, labels = outcomes.pooled.odds(chosen), outcomes.labels[chosen]
    chances, event = classify.probabilities(odds), event_of(known)
    if event is None:
        commonest = np.sort(np.argsort(-np.bincount(labels), kind="stable")[:_MOST_CURVES])
        lines = [
            (known.classes[code], charts.colour(code), chances[:, code], labels == code)
            for code in commonest
        ]
        bands = validation.score_bands(chances.max(axis=1), odds.argmax(axis=1) == labels)
    else:
        models = [("All parties", odds), ("Initiator alone", outcomes.alone.odds(chosen))]
        lines = [
            (name, charts.colour(place), its[:, event] - its[:, 1 - event], labels == event)
            for place, (name, its) in enumerate(models)
        ]
        bands = validation.score_bands(chances[:, event], labels == event)
    drawn = [line for line in lines if line[3].any() and not line[3].all()]
    points = [validation.roc_points(*line[2:]) for line in drawn]
    roc = charts.roc(points, sample) if drawn else None
    return Performance(_name(known, event), roc, [line[:2] for line in drawn], bands, sample)


def batch(known: Classifier, projected: Projected) -> Batch:
    chosen = charts.sample(len(projected.whole))
    sample = len(chosen) if len(chosen) < len(projected.whole) else None
    chances = classify.probabilities(known.log_odds(projected.whole[chosen]))
    event = event_of(known)
    drawn: Floats = chances.max(axis=1) if event is None else chances[:, event]
    classes = list(zip(known.classes, chances.mean(axis=0).tolist(), known.priors, strict=True))
    return Batch(_name(known, event), charts.spread_of(drawn, sample), classes)


def _name(known: Classifier, event: int | None) -> str | None:
    return None if event is None else known.classes[event]
