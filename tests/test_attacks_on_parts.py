"""Made-up classes take a partner's table out of its bands, unless its budget stands."""

import numpy as np

from attacks_on_parts import Parts, made_up_classes_on_numbers


def test_the_default_budget_stops_two_models_of_made_up_classes(fixed_secrets):
    guessed, budgeted, lifted = (
        made_up_classes_on_numbers(np.random.default_rng(0), parts)
        for parts in (Parts.NONE, Parts.BUDGETED, Parts.LIFTED)
    )
    assert guessed < budgeted < 0.4 and lifted > 0.85
