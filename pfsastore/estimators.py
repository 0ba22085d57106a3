"""scikit-learn estimators. Each row of X is one sequence, of any length.

X is a list of strings, lists or arrays, a 2-D array or DataFrame of rows by time, or a 3-D array
of rows by time by channels.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from pfsastore import limits
from pfsastore.arrays import Array, Floats
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, PfsaError
from pfsastore.learning.learn import learn
from pfsastore.learning.methods import catalog
from pfsastore.model.anomaly.cases import CaseJudge
from pfsastore.model.anomaly.drift import Steps
from pfsastore.model.anomaly.monitor import scores
from pfsastore.model.classify import log_likelihoods
from pfsastore.model.encoding import encode
from pfsastore.model.model import Model
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.kinds import default_symbolizer


class UnfittedError(PfsaError, NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""


def _sequences(X: Any) -> Dataset:
    if hasattr(X, "__array__") and not isinstance(X, Dataset):
        X = np.asarray(X)
        if X.ndim == 2 and X.shape[1] == 1 and X.dtype.kind in "OU":  # one column of a table
            X = X[:, 0]
        if X.ndim > 1 and X.dtype.kind in "biuf" and len(X):
            values = X.reshape(-1, *X.shape[2:])
            return replace(as_dataset(values), bounds=np.arange(len(X) + 1) * X.shape[1])
    dataset = as_dataset(X, traces=True)
    if dataset.bounds is None or not len(dataset):
        raise DataError(
            "X is not a collection of sequences.",
            "Give one for each row: a list of strings, lists or arrays, or a 2-D array.",
        )
    return dataset


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are those of `ps.learn`. One that is None keeps its default."""

    def __init__(
        self,
        method: str = "auto",
        *,
        symbolizer: Symbolizer | None = None,
        alphabet: Any = None,
        traces: bool | None = None,
        depth: int | None = None,
        max_depth: int | None = None,
        max_states: int | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.symbolizer = symbolizer
        self.alphabet = alphabet
        self.traces = traces
        self.depth = depth
        self.max_depth = max_depth
        self.max_states = max_states
        self.eta = eta
        self.seed = seed

    def _learn(self, dataset: Dataset, **changed: Any) -> Model:
        own = {name: getattr(self, name) for name in _Estimator._get_param_names()}
        return learn(dataset, **own | changed).model

    def _fitted(self, name: str) -> Any:
        if not hasattr(self, name):
            raise UnfittedError(f"This {type(self).__name__} is not fitted.", "Call fit first.")
        return getattr(self, name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags


class PfsaClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A model for each class, on one symbolizer fitted to all, and Bayes' rule among them.

    `models_` maps each of `classes_` to its model. The priors are the classes' shares of the rows.

    >>> PfsaClassifier().fit(["ababab" * 9, "aabbaabb" * 9], ["x", "y"]).predict(["bbaabb"])[0]
    np.str_('y')
    """

    def fit(self, X: Any, y: Any) -> Self:
        dataset, labels = _sequences(X), column_or_1d(y, warn=True)
        if type_of_target(labels) not in ("binary", "multiclass"):
            raise DataError("The labels are no classes.", "Give text or whole numbers.")
        if len(labels) != len(dataset):
            raise DataError(
                f"There are {len(labels):,} labels for {len(dataset):,} sequences.",
                "Give one label for each row of X.",
            )
        classes, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
        shared = self._shared(dataset)
        self.models_ = {
            label: self._learn(dataset.take(np.flatnonzero(which == i)), **shared)
            for i, label in enumerate(classes.tolist())
        }
        self.classes_, self.class_prior_ = classes, counts / counts.sum()
        return self

    def _shared(self, dataset: Dataset) -> dict[str, Any]:
        """The symbolizer or the alphabet that `learn` gives all the rows together."""
        symbolizer = self.symbolizer
        if dataset.is_signal and symbolizer is None and self.alphabet is None:
            kind = catalog.method(self.method).symbolizer
            symbolizer = default_symbolizer(dataset, kind, self.seed)
        pooled = learn(
            dataset,
            "fixed",
            depth=0,
            symbolizer=symbolizer,
            alphabet=self.alphabet,
            traces=self.traces,
        ).model
        if pooled.symbolizer is None:
            return {"alphabet": pooled.machine.alphabet}
        return {"symbolizer": pooled.symbolizer}

    def _joint(self, X: Any) -> Floats:
        logs = log_likelihoods(list(self._fitted("models_").values()), _sequences(X))[0]
        return np.asarray(logs * np.log(2) + np.log(self.class_prior_))

    def predict(self, X: Any) -> Array:
        best = self._joint(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(softmax(self._joint(X), axis=1))


class PfsaOutlierDetector(OutlierMixin, _Estimator):  # type: ignore[misc]
    """One model of all the rows. A row is an outlier, -1, if it holds an anomaly.

    `score_samples` is the negative of a row's highest anomaly score, and `offset_` that of the
    threshold, so lower means more abnormal, as elsewhere in scikit-learn. `contamination` sets the
    threshold so that this share of the training rows lies past it.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        contamination: float | str = "auto",
        symbolizer: Symbolizer | None = None,
        alphabet: Any = None,
        traces: bool | None = None,
        depth: int | None = None,
        max_depth: int | None = None,
        max_states: int | None = None,
        eta: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(
            method,
            symbolizer=symbolizer,
            alphabet=alphabet,
            traces=traces,
            depth=depth,
            max_depth=max_depth,
            max_states=max_states,
            eta=eta,
            seed=seed,
        )
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None) -> Self:
        dataset, given = _sequences(X), self.contamination
        share = None if given == "auto" else limits.real("contamination", given, 0, 0.5)
        self.model_, self.offset_ = self._learn(dataset), -1.0
        if share is not None:
            self.offset_ = float(np.quantile(self.score_samples(dataset), share))
        return self

    def score_samples(self, X: Any) -> Floats:
        model, dataset = self._fitted("model_"), _sequences(X)
        if model.mode == "traces":
            return -CaseJudge(model).judge(encode(model, dataset)).scores()
        worst = np.append(np.nan_to_num(scores(model, dataset).worst), 0.0)
        highest = np.maximum.reduceat(worst, dataset.offsets[:-1])
        return np.where(np.diff(dataset.offsets) > 0, -highest, 0.0)

    def decision_function(self, X: Any) -> Floats:
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        return np.where(self.decision_function(X) < 0, -1, 1)


class PfsaFeatures(TransformerMixin, _Estimator):  # type: ignore[misc]
    """Turns each row into its state probabilities on one machine learnt from all the rows.

    A machine of few states gives few features: `method="fixed", depth=2` gives one for each pair
    of symbols. A row without symbols gets zeros.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = self._learn(_sequences(X))
        return self

    def transform(self, X: Any) -> Floats:
        model, dataset = self._fitted("model_"), _sequences(X)
        steps, n_states = Steps(model, dataset), model.machine.n_states
        visits = np.zeros((len(dataset), n_states))
        for row, span in zip(visits, steps.sequences(), strict=True):
            row += np.bincount(steps.taken(*span)[0] // steps.width, minlength=n_states)
        return np.asarray(visits / np.maximum(visits.sum(axis=1, keepdims=True), 1))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        ids = self._fitted("model_").machine.state_ids
        return np.array([f"state_{state}" for state in ids], object)
