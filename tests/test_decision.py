import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fedlda.encoding.model import Decision
from fedlda.maths.classify import probabilities
from helpers import people


def test_components_of_any_covariance_give_the_probabilities_of_lda():
    values, labels = people(300, 3, 4)
    oracle = LinearDiscriminantAnalysis(solver="lsqr").fit(values, labels)
    decision = Decision(
        priors=oracle.priors_.tolist(),
        centroids=oracle.means_.tolist(),
        within=oracle.covariance_.tolist(),
    )
    assert probabilities(decision.log_odds(values)) == pytest.approx(oracle.predict_proba(values))
