"""Epsilon and mu: the budget of Gaussian differential privacy (Dong, Roth and Su)."""

from collections.abc import Callable, Iterable
from math import erfc, exp, hypot, sqrt

DELTA = 1e-5
_LARGEST_MU = 30.0  # its epsilon is near 600, and exp overflows soon after


def _normal(x: float) -> float:
    return erfc(-x / sqrt(2)) / 2


def _delta(epsilon: float, mu: float) -> float:
    return _normal(mu / 2 - epsilon / mu) - exp(epsilon) * _normal(-mu / 2 - epsilon / mu)


def _last(holds: Callable[[float], bool], high: float) -> float:
    """By halving: SciPy's root finders take longer to import than a small job takes to run."""
    low = 0.0
    for _ in range(64):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def mu_of(epsilon: float) -> float:
    return _last(lambda mu: _delta(epsilon, mu) <= DELTA, _LARGEST_MU)


def combined(epsilons: Iterable[float]) -> float:
    """The epsilon of several jobs on the same people, up to 700."""
    mu = hypot(*map(mu_of, epsilons))
    return _last(lambda epsilon: _delta(epsilon, mu) > DELTA, 700.0) if mu else 0.0


def best_guess(epsilon: float) -> float:
    """How often, at most, a guess at one label is right, if it was at even odds before."""
    return _normal(mu_of(epsilon) / 2)
