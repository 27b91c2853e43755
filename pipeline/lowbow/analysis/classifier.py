"""What a classifier is told, and how much it can take."""

from dataclasses import dataclass
from typing import Literal

from lowbow.analysis.voting import Vote
from lowbow.errors import InputError

ModelName = Literal["knn", "svm", "logistic", "density", "gaussian"]
SvmKernel = Literal["bhattacharyya", "laplace", "diffusion"]

FOLDS = 5
"""Of a model that must be scored on its own training rows, where k-NN would leave one out."""

MOST_GRAM_ROWS = 15_000
"""Training rows of an SVM that needs the kernel of every pair, which takes 16 bytes a pair."""

MOST_DENSITY_ROWS = 100_000
"""Each document is measured against all of them."""

MOST_VALUES = 100_000_000
"""The training rows' distinct words x samples, which are held at once. Also a model's own numbers."""

HIGHEST_C = 10
"""Of a linear SVM that is fitted by coordinate descent, whose time grows with C."""


@dataclass(frozen=True)
class Classifier:
    """A setting that the model does not use is None."""

    model: ModelName
    k: int | None = None
    vote: Vote | None = None
    svm_kernel: SvmKernel | None = None
    C: float | None = None
    gamma: float | None = None  # also None if it is to be chosen from the training rows

    @property
    def is_linear(self) -> bool:
        return self.model == "logistic" or self.svm_kernel == "bhattacharyya"

    @property
    def needs_features(self) -> bool:
        """Whether scikit-learn fits it, on a matrix of features."""
        return self.svm_kernel == "bhattacharyya" and (self.C or 0) > HIGHEST_C

    def check_size(self, rows: int, values: int = 0, features: int = 0, classes: int = 0) -> None:
        """Refuse more training `rows`, `values` in their curves, or `features` and `classes` than it can take."""
        if self.model == "svm" and not self.is_linear and rows > MOST_GRAM_ROWS:
            raise InputError(
                f"An SVM with the {self.svm_kernel} kernel takes at most {MOST_GRAM_ROWS:,} training rows, and there "
                f'are {rows:,}. Use the kernel "bhattacharyya", or fewer rows.'
            )
        if self.model == "density" and rows > MOST_DENSITY_ROWS:
            raise InputError(
                f"The density estimate takes at most {MOST_DENSITY_ROWS:,} training rows, and there are {rows:,}. "
                'Use the model "knn" or "gaussian", or fewer rows.'
            )
        amounts = {"values in the training curves": values, "classes x training rows": classes * rows}
        if self.is_linear or self.model == "gaussian":
            amounts["classes x words x samples"] = classes * features
        for what, amount in amounts.items():
            if self.model != "knn" and amount > MOST_VALUES:
                raise InputError(
                    f'The model "{self.model}" takes at most {MOST_VALUES:,} {what}, and there are {amount:,}. '
                    'Use the model "knn", or fewer samples, words, classes or rows.'
                )
