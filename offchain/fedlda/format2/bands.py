"""The bands that a model of format 2 scores in."""

from fedlda.encoding.bands import FINEST, PER_DEVIATION, Bands
from fedlda.encoding.model import Model
from fedlda.errors import InputError

_STEPS_PER_DEVIATION = 256  # of the participant whose part varied most, in a protected job


def bands_of(model: Model) -> Bands:
    if set(model.steps) == {FINEST}:
        raise InputError(
            f"The model of job {model.job} is an exact one of format 2, which has no bands.",
            "It still transforms. Train again to score.",
        )
    steps = tuple(step * _STEPS_PER_DEVIATION / PER_DEVIATION for step in model.steps)
    held, unknown = (tuple(model.presence_part(it).tolist()) for it in (True, False))
    return Bands(steps, held, unknown)
