"""scikit-learn estimators. Each row of X is one sequence, of any length.

X is a list of strings, lists or arrays, a 2-D array or DataFrame of rows by time, or a 3-D array
of rows by time by channels.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import assert_all_finite, column_or_1d

from pfsastore import limits
from pfsastore.arrays import Array, Floats, Ints
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, OptionError, PfsaError
from pfsastore.learning.discriminant import WordRidge, sharpness
from pfsastore.learning.learn import learn
from pfsastore.learning.methods import catalog
from pfsastore.model.anomaly.cases import CaseJudge
from pfsastore.model.anomaly.drift import Steps
from pfsastore.model.anomaly.monitor import scores
from pfsastore.model.classify import log_likelihoods
from pfsastore.model.encoding import encode
from pfsastore.model.model import Model
from pfsastore.model.provenance import Provenance
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.kinds import default_symbolizer

_NESTED = "symbolizer__"
_NEAR_TIE = 0.01  # of the rows; a few hundred cannot rank two rules that are closer
_FOLDS = 3  # each learns every class again, and two would leave it only half of the rows


class UnfittedError(PfsaError, NotFittedError):  # type: ignore[misc]
    """An estimator was used before `fit`."""


def _sequences(X: Any) -> Dataset:
    """The refusals keep the words by which scikit-learn's tools know them."""
    if issparse(X):
        raise DataError(
            "X is sparse, and a sequence has a value at each time.", "Give X.toarray()."
        )
    if hasattr(X, "__array__") and not isinstance(X, Dataset):
        X = np.asarray(X)
        if X.dtype.kind == "c":
            raise DataError("Complex data not supported.", "Give its parts as two channels.")
        if X.ndim > 1 and not X.shape[1]:
            raise DataError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        if X.ndim == 2 and X.shape[1] == 1 and X.dtype.kind in "OU":  # one column of a table
            X = X[:, 0]
        if X.ndim > 1 and X.dtype.kind in "biuf" and len(X):
            values = X.reshape(-1, *X.shape[2:])
            return replace(as_dataset(values), bounds=np.arange(len(X) + 1) * X.shape[1])
    dataset = as_dataset(X, traces=True)
    if dataset.bounds is None or not len(dataset):
        raise DataError(
            "X is not a collection of sequences.",
            "Reshape your data to one for each row: a list of strings or arrays, or a 2-D array.",
        )
    return dataset


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are those of `ps.learn`. One that is None keeps its default."""

    method: str = "auto"
    _: KW_ONLY
    symbolizer: Symbolizer | None = None
    alphabet: Any = None
    traces: bool | None = None
    bank: bool | None = None
    depth: int | None = None
    max_depth: int | None = None
    max_states: int | None = None
    eta: float | None = None
    seed: int = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also those of the symbolizer, such as `symbolizer__k`."""
        params: dict[str, Any] = super().get_params(deep)
        if deep and isinstance(self.symbolizer, Symbolizer):
            params |= {_NESTED + name: value for name, value in self.symbolizer.params.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """A symbolizer never changes, so a parameter of one puts an unfitted copy in its place."""
        own = {n.removeprefix(_NESTED): params.pop(n) for n in list(params) if _NESTED in n}
        super().set_params(**params)
        if own:
            old = self.symbolizer
            if not isinstance(old, Symbolizer) or own.keys() - old.params.keys():
                raise OptionError(
                    f"The symbolizer is {old!r}, which does not take {', '.join(own)}.",
                    "Give the estimator one that does, such as symbolizer=ps.Quantile().",
                )
            self.symbolizer = type(old)(**old.params | own)
        return self

    def _learn(self, dataset: Dataset, **changed: Any) -> Model:
        own = {name: getattr(self, name) for name in _Estimator._get_param_names()}
        return learn(dataset, **own | changed).model

    def _training_rows(self, X: Any) -> Dataset:
        """`n_features_in_` is the length of the rows, if they have one. Later rows may differ."""
        dataset = _sequences(X)
        lengths = np.unique(np.diff(dataset.offsets))
        self.__dict__.pop("n_features_in_", None)
        if len(lengths) == 1:
            self.n_features_in_ = int(lengths[0])
        return dataset

    def _fitted(self, name: str) -> Any:
        if not hasattr(self, name):
            raise UnfittedError(f"This {type(self).__name__} is not fitted.", "Call fit first.")
        return getattr(self, name)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags


class PfsaClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A model for each class, on one symbolizer fitted to all, and a rule to choose among them.

    `models_` maps each of `classes_` to its model, and `rule_` names the rule. Without a bank it is
    `bayes`, with the classes' shares of the rows as priors. With one it is `likelihood`, that of
    `ps.classify`, or `words`, a ridge classifier on the members' words, whichever errs less under
    cross-validation; which also calibrates the probabilities.

    `method`, `symbolizer`, `alphabet`, `traces`, `bank`, `depth`, `max_depth`, `max_states`, `eta`
    and `seed` are as in `ps.learn`.

    >>> PfsaClassifier().fit(["ababab" * 9, "aabbaabb" * 9], ["x", "y"]).predict(["bbaabb"])[0]
    np.str_('y')
    """

    def fit(self, X: Any, y: Any) -> Self:
        dataset, labels = self._training_rows(X), column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        if type_of_target(labels) not in ("binary", "multiclass"):
            raise DataError(
                "Unknown label type: the labels are no classes.", "Give text or whole numbers."
            )
        if len(labels) != len(dataset):
            raise DataError(
                f"There are {len(labels):,} labels for {len(dataset):,} sequences.",
                "Give one label for each row of X.",
            )
        classes, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
        pooled = self._pooled(dataset)
        self.models_ = {
            name: self._learn_like(pooled, dataset, which == i)
            for i, name in enumerate(classes.tolist())
        }
        self.classes_, self.class_prior_, self.rule_ = classes, counts / counts.sum(), "bayes"
        if pooled.bank and len(classes) > 1:
            self._choose_rule(pooled, dataset, which)
        return self

    def _pooled(self, dataset: Dataset) -> Model:
        """A model of all the rows together, for its symbolizers or its alphabet."""
        symbolizer, bank = self.symbolizer, self.bank
        if dataset.is_signal and symbolizer is None and self.alphabet is None:
            kind = catalog.method(self.method).symbolizer
            symbolizer = default_symbolizer(dataset, kind, self.seed)
            bank = not (dataset.traces or self.traces) if bank is None else bank
        given = {"symbolizer": symbolizer, "alphabet": self.alphabet, "traces": self.traces}
        model = learn(dataset, "fixed", depth=0, bank=bank, **given).model
        return replace(model, provenance=Provenance())  # so that it passes on no method

    def _learn_like(self, pooled: Model, dataset: Dataset, chosen: Array) -> Model:
        rows = dataset.take(np.flatnonzero(chosen))
        return self._learn(rows, like=pooled, symbolizer=None, bank=bool(pooled.bank))

    def _choose_rule(self, pooled: Model, dataset: Dataset, labels: Ints) -> None:
        """Likelihood wins a near tie: it fits no weights to these rows, and bears change better."""
        words, own = WordRidge(pooled.bank, dataset, labels), labels == np.unique(labels)[:, None]
        scores, folds = np.empty(own.T.shape), ((own.cumsum(axis=1) - 1) * own).sum(axis=0) % _FOLDS
        for held in folds == np.unique(folds)[:, None]:
            others = [  # a class with one row cannot leave it out
                self._learn_like(pooled, dataset, rows & ~held) if rows.sum() > 1 else model
                for rows, model in zip(own, self.models_.values(), strict=True)
            ]
            scores[held] = _evidence(others, dataset.take(np.flatnonzero(held)))
        scores, labels = scores[words.checked], labels[words.checked]
        right = [(one.argmax(axis=1) == labels).mean() for one in (scores, words.left_out)]
        self.rule_ = "words" if right[1] > right[0] + _NEAR_TIE else "likelihood"
        self._words = words if self.rule_ == "words" else None
        self._sharpness = sharpness(scores if self._words is None else words.left_out, labels)

    def _log_odds(self, X: Any) -> Floats:
        models, dataset = list(self._fitted("models_").values()), _sequences(X)
        if self.rule_ == "bayes":
            logs = log_likelihoods(models, dataset)[0]
            return np.asarray(logs * np.log(2) + np.log(self.class_prior_))
        if self._words is None:
            return self._sharpness * _evidence(models, dataset)
        models[0].symbolizer.symbols(dataset.take(np.arange(1)))  # refuses other channels
        return self._sharpness * self._words.scores(dataset)

    def predict(self, X: Any) -> Array:
        best = self._log_odds(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        return np.asarray(softmax(self._log_odds(X), axis=1))


def _evidence(models: list[Model], dataset: Dataset) -> Floats:
    """Log-likelihoods over the root of each row's symbols, with which their chance spread grows."""
    logs, lengths = log_likelihoods(models, dataset)
    return np.asarray(logs / np.sqrt(np.maximum(lengths, 1))[:, None])


@dataclass(eq=False, repr=False, kw_only=True)
class PfsaOutlierDetector(OutlierMixin, _Estimator):  # type: ignore[misc]
    """One model of all the rows. A row is an outlier, -1, if it holds an anomaly.

    `score_samples` is the negative of a row's highest anomaly score, and `offset_` that of the
    threshold, so lower means more abnormal, as elsewhere in scikit-learn. `contamination` sets the
    threshold so that this share of the training rows lies past it.

    `method`, `symbolizer`, `alphabet`, `traces`, `bank`, `depth`, `max_depth`, `max_states`, `eta`
    and `seed` are as in `ps.learn`.
    """

    contamination: float | str = "auto"

    def fit(self, X: Any, y: Any = None) -> Self:
        dataset, given = self._training_rows(X), self.contamination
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
    of symbols. A row without symbols gets zeros. No bank is learnt, as none is used.

    `method`, `symbolizer`, `alphabet`, `traces`, `bank`, `depth`, `max_depth`, `max_states`, `eta`
    and `seed` are as in `ps.learn`.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        self.model_ = self._learn(self._training_rows(X), bank=False)
        return self

    def transform(self, X: Any) -> Floats:
        model, dataset = self._fitted("model_"), _sequences(X)
        steps, n_states = Steps(model, dataset), model.machine.n_states
        visits = np.zeros((len(dataset), n_states))
        for row, span in zip(visits, steps.sequences(), strict=True):
            row += np.bincount(steps.taken(*span)[0], minlength=n_states)
        return np.asarray(visits / np.maximum(visits.sum(axis=1, keepdims=True), 1))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        ids = self._fitted("model_").machine.state_ids
        return np.array([f"state_{state}" for state in ids], object)
