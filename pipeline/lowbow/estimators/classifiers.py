"""Classifiers of curves, and an outlier score, as scikit-learn estimators. Put a LowbowVectorizer before them.

`X` is `Curves`. The labels are one for each document, or a matrix of zeros and ones for several. The parameters are
keys of a job file's [evaluate] and [distance] sections, and the predictions are the ones that the pipeline would make.
"""

import warnings
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from lowbow.analysis.classifier import Classifier, SvmKernel
from lowbow.analysis.voting import Vote, Votes, say_of, vote
from lowbow.errors import InputError, choices
from lowbow.estimators import densities, models
from lowbow.estimators.arguments import section_of, targets_of
from lowbow.geometry.curves import Curves
from lowbow.geometry.distances import pairwise_distances
from lowbow.geometry.features import mean_curve
from lowbow.geometry.kinds import Metric
from lowbow.geometry.metrics import check_comparable
from lowbow.geometry.neighbors import Searchable
from lowbow.job.schema import EvaluateSettings

Floats = NDArray[np.float64]
Density = Literal["density", "gaussian"]

_DEFAULT = EvaluateSettings()


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A document without a curve gets the most frequent class, as an array of labels has no room for "none"."""

    metric: Metric

    def fit(self, X: Curves, y: ArrayLike) -> Self:
        check_comparable(X, None, self.metric)
        self._classifier = self._settings().classifier()
        self._labels, classes, self._lists = targets_of(y, len(X))
        self._shares = np.bincount(self._labels.codes, minlength=len(classes)) / len(X)
        self._space = X[:0]
        self._fit(X, len(classes))
        self.classes_ = classes
        return self

    def predict(self, X: Curves) -> NDArray[Any]:
        votes = self._votes(self._checked(X))
        said = np.zeros((len(X), len(self.classes_)), np.int64)
        said[votes.winners.of(np.arange(len(X)))] = 1
        said[np.isnan(votes.scores)] = self._shares > 0.5 if self._lists else self._shares == self._shares.max()
        return said if self._lists else np.asarray(self.classes_[said.argmax(axis=1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _checked(self, curves: Curves) -> Curves:
        check_is_fitted(self)
        check_comparable(curves, self._space, self.metric)
        return curves

    def _settings(self) -> EvaluateSettings:
        raise NotImplementedError

    def _fit(self, curves: Curves, classes: int) -> None:
        self._model = models.fit(self._classifier, self.metric, curves, self._labels, classes, self._lists)

    def _votes(self, curves: Curves) -> Votes:
        return models.verdicts(self._classifier, models.decide(self._model, curves), self._lists)


class _Margin(_Classifier):
    def decision_function(self, X: Curves) -> Floats:
        """[document, class], or for two classes the second's alone. It is positive for the class."""
        self._checked(X)
        decisions = models.decide(self._model, X)
        decisions[np.isnan(decisions[:, 0])] = special.logit(self._shares)
        return decisions[:, 1] if len(self.classes_) == 2 and not self._lists else decisions


class _Probable(_Margin):
    def predict_proba(self, X: Curves) -> Floats:
        self._checked(X)
        decisions = models.decide(self._model, X)
        return np.where(np.isnan(decisions), self._shares, models.probabilities(decisions, self._lists))


class CurveNeighborsClassifier(_Classifier):
    """The vote of the k nearest training rows, which are found exactly. It has no limit on their number."""

    def __init__(
        self, k: int = _DEFAULT.k, *, vote: Vote = _DEFAULT.vote, metric: Metric = "fisher", n_jobs: int | None = 1
    ) -> None:
        self.k = k
        self.vote = vote
        self.metric = metric
        self.n_jobs = n_jobs

    def predict_proba(self, X: Curves) -> Floats:
        """Each class's share of the vote."""
        neighbors, says = self._ask(self._checked(X))
        rows, ranks = np.nonzero(neighbors >= 0)
        ballots, codes = self._labels.of(neighbors[rows, ranks])
        shares = np.zeros((len(X), len(self.classes_)))
        np.add.at(shares, (rows[ballots], codes), (says[rows, ranks] / says.sum(axis=1)[rows])[ballots])
        shares[neighbors[:, 0] < 0] = self._shares
        return shares

    def _settings(self) -> EvaluateSettings:
        return section_of(EvaluateSettings, k=self.k, vote=self.vote)

    def _fit(self, curves: Curves, classes: int) -> None:
        self._corpus = Searchable(curves)

    def _ask(self, curves: Curves) -> tuple[NDArray[np.int64], Floats]:
        k = min(self.k, len(self._corpus.curves))
        distances, neighbors = self._corpus.nearest(curves, k, self.n_jobs, self.metric)
        return neighbors, say_of(distances, self.vote)

    def _votes(self, curves: Curves) -> Votes:
        neighbors, says = self._ask(curves)
        return vote(neighbors, self._labels, self._lists, says)


class CurveSVC(_Margin):
    """A support vector machine for each class against the rest.

    The `kernel` is "bhattacharyya" (the mean of cos d over the samples), "laplace" (exp(-gamma d)) or "diffusion"
    (exp(-gamma d^2)). The last two take at most 15,000 training rows. The last is not always positive definite:
    `shift_` is what had to be added to its diagonal.
    """

    def __init__(
        self,
        kernel: SvmKernel = _DEFAULT.svm_kernel,
        *,
        C: float | None = None,
        gamma: float | None = None,
        metric: Metric = "fisher",
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.metric = metric

    def _settings(self) -> EvaluateSettings:
        return section_of(EvaluateSettings, model="svm", svm_kernel=self.kernel, C=self.C, gamma=self.gamma)

    def _fit(self, curves: Curves, classes: int) -> None:
        super()._fit(curves, classes)
        self.shift_ = self._model.shift
        if self.shift_:
            message = (
                f"The diffusion kernel is not positive definite here, so {self.shift_:.3g} was added to its diagonal."
            )
            warnings.warn(message, stacklevel=3)


class CurveLogisticRegression(_Probable):
    """Logistic regression whose margin is the Fisher distance to a great circle, for each class against the rest."""

    def __init__(self, *, C: float | None = None, metric: Metric = "fisher") -> None:
        self.C = C
        self.metric = metric

    def _settings(self) -> EvaluateSettings:
        return section_of(EvaluateSettings, model="logistic", C=self.C)


class CurveDensityClassifier(_Probable):
    """Bayes' rule, with a geodesic Gaussian on each training row ("density") or on each class's mean ("gaussian").

    The first takes at most 100,000 training rows. `gamma_` is the gamma that was given or chosen.
    """

    def __init__(self, model: Density = "density", *, gamma: float | None = None, metric: Metric = "fisher") -> None:
        self.model = model
        self.gamma = gamma
        self.metric = metric

    def _settings(self) -> EvaluateSettings:
        return _density_settings(self.model, self.gamma)

    def _fit(self, curves: Curves, classes: int) -> None:
        super()._fit(curves, classes)
        self.gamma_ = self._model.gamma


class CurveDensity(BaseEstimator):  # type: ignore[misc]
    """The same densities without labels, as an outlier score.

    By default the nearest training row typically weighs as much as all the others together.
    """

    def __init__(self, model: Density = "density", *, gamma: float | None = None, metric: Metric = "fisher") -> None:
        self.model = model
        self.gamma = gamma
        self.metric = metric

    def fit(self, X: Curves, y: Any = None) -> Self:
        check_comparable(X, None, self.metric)
        classifier: Classifier = _density_settings(self.model, self.gamma).classifier()
        if not len(X := X[np.diff(X.indptr) > 0]):
            raise InputError("No training row has a curve. Lower min_df, or give more training rows.")
        classifier.check_size(len(X), X.values.size)
        self._centres = X if self.model == "density" else mean_curve(X)
        distances = densities.probe(X, self._centres, self.metric)[1]
        if self.model == "density":
            self.gamma_ = classifier.gamma or float(np.log(1 + len(X))) / densities.spread(distances)
        else:
            self.gamma_ = classifier.gamma or 0.5 / (float(np.square(distances).mean()) or 1)
        return self

    def score_samples(self, X: Curves) -> Floats:
        """The log density, up to a constant. An outlier is low, and a document without a curve is lowest."""
        check_is_fitted(self)
        check_comparable(X, self._centres, self.metric)
        step, scores = 1 + models.BATCH_PAIRS // len(self._centres), np.empty(len(X))
        for start in range(0, len(X), step):
            distances = pairwise_distances(X[start : start + step], self._centres, self.metric)
            scores[start : start + step] = special.logsumexp(-self.gamma_ * distances.astype(np.float64) ** 2, axis=1)
        return np.asarray(scores - np.log(len(self._centres)))


def _density_settings(model: str, gamma: float | None) -> EvaluateSettings:
    if model not in (names := ("density", "gaussian")):
        raise InputError(f'There is no density "{model}". {choices(model, names)}')
    return section_of(EvaluateSettings, model=model, gamma=gamma)
