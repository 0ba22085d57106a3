import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pfsastore as ps
from tests import labelled, planted, sources

X = np.array([planted.autoregressive(200, i, 0.9 if i % 2 else 0.2) for i in range(40)])
Y = np.array(["quick", "slow"] * 20)
ESTIMATORS = ps.PfsaClassifier, ps.PfsaOutlierDetector, ps.PfsaFeatures


def test_the_classifier_works_in_a_pipeline_under_cross_validation():
    pipeline = make_pipeline(FunctionTransformer(np.tanh), ps.PfsaClassifier())
    assert is_classifier(pipeline)
    assert cross_val_score(pipeline, X, Y, cv=2).min() == 1


def test_a_grid_search_finds_the_depth_that_is_needed():
    coin = sources.chain([[0.5, 0.5]])
    rows = [(sources.lag3() if i % 2 else coin).sample(60 + i, seed=i) for i in range(40)]
    search = GridSearchCV(ps.PfsaClassifier("fixed"), {"depth": [0, 3]}, cv=2).fit(rows, Y)
    assert (search.best_params_, search.best_score_) == ({"depth": 3}, 1)


def test_probabilities_follow_bayes_rule():
    classifier = ps.PfsaClassifier("fixed", depth=0).fit(
        ["aab" * 9] * 3 + ["abb" * 9], [1, 1, 1, 2]
    )
    chances = [2 ** model.log_prob(["ab"])[0] for model in classifier.models_.values()]
    expected = np.multiply(chances, [0.75, 0.25])
    assert classifier.predict_proba(["ab"])[0] == pytest.approx(expected / expected.sum())


@pytest.mark.parametrize(
    "form", [pd.DataFrame, np.ndarray.tolist, list, lambda x: pd.Series(list(x)), np.atleast_3d]
)
def test_every_form_of_x_gives_the_same_models(form):
    classifier = ps.PfsaClassifier("fixed", bank=False).fit(form(X), pd.Series(Y))
    assert classifier.models_ == clone(classifier).fit(X, Y).models_
    assert classifier.score(form(X), Y) == 1


def test_features_are_state_probabilities():
    features = ps.PfsaFeatures("fixed").set_output(transform="pandas").fit(["aab" * 9])
    table = features.transform(["aaab" * 5, ""])
    assert table.to_numpy().tolist() == [[0.8, 0.2], [0, 0]]
    assert list(table.columns) == [f"state_{i}" for i in features.model_.machine.state_ids]
    pipeline = make_pipeline(
        ps.PfsaFeatures("fixed", depth=2), StandardScaler(), LogisticRegression()
    )
    assert cross_val_score(pipeline, X, Y, cv=2).min() == 1


def test_the_detector_flags_rows_with_a_fault():
    rows = planted.wave(24_000, 0).reshape(-1, 300)
    detector, fresh = ps.PfsaOutlierDetector("tree").fit(rows[:70]), rows[70:].copy()
    fresh[3, 100:200] = 0.3
    assert is_outlier_detector(detector)
    assert np.flatnonzero(detector.predict(fresh) == -1).tolist() == [3]
    assert cross_val_score(detector, rows, np.ones(80), cv=2, scoring="accuracy").min() > 0.9
    flagged = detector.set_params(contamination=0.1).fit_predict(rows) == -1
    assert flagged.sum() <= 8 <= (detector.decision_function(rows) <= 0).sum()


def test_the_detector_judges_traces():
    detector = ps.PfsaOutlierDetector(traces=True).fit(["abc", "ac"] * 50)
    assert detector.predict(["abc", "ab", "ac"]).tolist() == [1, -1, 1]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_estimators_clone_and_pickle(kind):
    fitted = kind("fixed", symbolizer=ps.Quantile(3), depth=2).fit(X, Y)
    use = "transform" if kind is ps.PfsaFeatures else "predict"
    assert clone(fitted).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        getattr(clone(fitted), use)(X)
    copied = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(getattr(copied, use)(X), getattr(fitted, use)(X))


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [(X[0], Y, "not a collection"), (X, Y[:3], "3 labels for 40"), (X, X[:, 0], "no classes")],
)
def test_bad_input_is_named(rows, labels, message):
    with pytest.raises(ps.PfsaError, match=message):
        ps.PfsaClassifier().fit(rows, labels)


@pytest.mark.parametrize(
    "classifier",
    [ps.PfsaClassifier(), ps.PfsaClassifier("fixed", depth=4, symbolizer=ps.Quantile(6))],
)
def test_bearing_faults_are_told_apart_at_another_load(public_data, classifier):
    rows, faults = labelled.bearings(public_data, 0)
    classifier.fit(rows[::6], faults[::6])
    assert classifier.score(*labelled.bearings(public_data, 1)) >= 0.99


@pytest.mark.parametrize(
    "estimator",
    [
        ps.PfsaClassifier("tree", symbolizer=ps.Quantile(4)),
        ps.PfsaOutlierDetector("tree", bank=False, contamination=0.1),
        ps.PfsaFeatures("tree"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    want_rows_of_one_length = (
        "n_features_in_after_fitting classifiers_train outliers_train transformer_general"
    )
    failing = {f"check_{name}": "rows may differ" for name in want_rows_of_one_length.split()}
    results = check_estimator(estimator, expected_failed_checks=failing, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


def test_a_grid_search_sets_the_symbolizers_parameters():
    rng = np.random.default_rng(0)  # the classes differ only in how their outer quarters lie
    rows = np.array(
        [rng.choice([-2.0, -1, 1, 2], 200, p=[p, 0.5 - p] * 2) for p in (0.1, 0.4) * 20]
    )
    given = ps.Quantile(3)
    search = GridSearchCV(ps.PfsaClassifier("fixed", symbolizer=given), {"symbolizer__k": [1, 4]})
    assert search.set_params(cv=2).fit(rows, Y).best_params_ == {"symbolizer__k": 4}
    assert (search.best_score_, given.params) == (1, {"k": 3})
    with pytest.raises(ps.PfsaError, match="does not take k"):
        ps.PfsaClassifier().set_params(symbolizer__k=2)


def test_rows_of_several_channels_and_unequal_lengths_with_gaps():
    rng = np.random.default_rng(0)
    rows = [rng.normal(size=(40 + 3 * i, 2)) for i in range(60)]
    for row in rows[1::2]:
        row[:, 1] = np.convolve(row[:, 1], np.ones(4) / 2, "same")
        row[7] = np.nan
    classifier = ps.PfsaClassifier().fit(rows[20:], Y)
    assert classifier.score(rows[:20], Y[:20]) >= 0.95
    assert np.isfinite(classifier.predict_proba([rows[0][:1], rows[0][:0]])).all()


def test_classes_that_do_not_differ_get_no_confidence():
    noise = np.random.default_rng(0).normal(size=(140, 200))
    assert ps.PfsaClassifier().fit(noise[:40], Y).predict_proba(noise[40:]).max() < 0.9


def test_one_long_row_a_class_is_enough():
    long = [planted.autoregressive(3000, 99, pole) for pole in (0.2, 0.9)]
    assert ps.PfsaClassifier().fit(long, Y[:2]).score(X, Y) == 1


def test_short_shapes_are_told_apart_by_their_words(public_data):
    train, test = (
        ps.read(public_data / f"classification/ECG200_{part}.txt.gz", rows=True)
        for part in ("TRAIN", "TEST")
    )
    classifier = ps.PfsaClassifier().fit(train, train.labels)
    assert classifier.rule_ == "words"
    assert classifier.score(test, test.labels) > 0.83  # likelihood has 0.8
