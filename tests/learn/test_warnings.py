"""A warning names the line of the user's own call, however deep its cause lies."""

import inspect
import warnings

import numpy as np
import pytest

from generules import learn
from tests.support import synthetic

VALUES, LABELS = synthetic(per_class=12, n_genes=30)
ESTIMATORS = [getattr(learn, name) for name in learn.__all__ if name != "train"]


def said_at_this_line(function, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _, line = function(*arguments, **options), inspect.currentframe().f_lineno
    assert {(warning.filename, warning.lineno) for warning in caught} == {(__file__, line)}
    return " ".join(str(warning.message) for warning in caught)


def test_train_warns_at_the_callers_line_from_every_stage():
    labels = LABELS.where(np.arange(24) > 3).rename(lambda name: name.replace("023", "other"))
    said = said_at_this_line(learn.train, VALUES, labels, panel=["GENE0", "GENE4", "ESR1"])
    stages = "match no sample", "unlabelled", "Fewer than 10", "not in the cohort", "need 5 genes"
    assert [text for text in stages if text not in said] == []


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_warns_at_the_callers_line(kind):
    estimator, hook = kind(), warnings.showwarning
    assert "column-vector" in said_at_this_line(estimator.fit, VALUES, LABELS.to_frame())
    for name in {"predict", "predict_proba", "predict_sets", "support", "transform"}:
        if method := getattr(estimator, name, None):
            assert "feature names" in said_at_this_line(method, VALUES.to_numpy())
    assert warnings.showwarning is hook
