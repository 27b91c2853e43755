"""Texts to curves, as a scikit-learn transformer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from lowbow.analysis import weighing
from lowbow.errors import InputError
from lowbow.estimators.arguments import section_of, targets_of
from lowbow.geometry.curves import Curves, build_curves, concatenate
from lowbow.geometry.kernels import Kernel, Positions
from lowbow.job.schema import CurveSettings, TokenSettings, VocabularySettings
from lowbow.job.validation import Settings
from lowbow.ragged import batches, offsets_of
from lowbow.storage.weights import read_weights
from lowbow.text import vocabulary
from lowbow.text.hashing import index_of
from lowbow.text.tokenizer import Kind, Tokenizer, tokenize
from lowbow.text.tokens import Tokens, join

BATCH_BYTES = 8 << 20

_TOKENS, _WORDS, _CURVES = TokenSettings(), VocabularySettings(), CurveSettings()


class LowbowVectorizer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """Turn texts into `Curves`: local word histograms at a few positions in each document.

    The parameters are the keys of a job file's [tokens], [vocabulary] and [curves] sections, with the same
    defaults, and the curves have the distances that the pipeline would find. `X` is a list or a column of texts.
    """

    def __init__(
        self,
        *,
        kind: Kind = _TOKENS.kind,
        ngram: int | Sequence[int] = _TOKENS.ngram,
        lowercase: bool = _TOKENS.lowercase,
        stop_words: str | Sequence[str] | None = None,
        stem: str | None = None,
        max_tokens: int | None = None,
        min_df: float = _WORDS.min_df,
        max_df: float = _WORDS.max_df,
        max_size: int | None = None,
        kernel: Kernel = _CURVES.kernel,
        sigma: float = _CURVES.sigma,
        samples: int | list[Any] = _CURVES.samples,
        positions: Positions = _CURVES.positions,
        smoothing: float = _CURVES.smoothing,
        weighting: str = _CURVES.weighting,
        idf_power: float = _CURVES.idf_power,
        label_power: float = _CURVES.label_power,
    ) -> None:
        self.kind = kind
        self.ngram = ngram
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.stem = stem
        self.max_tokens = max_tokens
        self.min_df = min_df
        self.max_df = max_df
        self.max_size = max_size
        self.kernel = kernel
        self.sigma = sigma
        self.samples = samples
        self.positions = positions
        self.smoothing = smoothing
        self.weighting = weighting
        self.idf_power = idf_power
        self.label_power = label_power

    def fit(self, X: Iterable[str | None], y: Any = None) -> Self:
        """Learn the vocabulary and the word weights. Only `label_power` needs the labels `y`."""
        self._fit(X, y)
        return self

    def transform(self, X: Iterable[str | None]) -> Curves:
        """The curve of each text. A text with no known word gets an empty row."""
        check_is_fitted(self)
        return self._transform(map(self._vocabulary.number, _tokenize(X, self._tokenizer)))

    def fit_transform(self, X: Iterable[str | None], y: Any = None) -> Curves:
        return self._transform(self._fit(X, y))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The words, in the order of the curves' last axis: most frequent first."""
        check_is_fitted(self)
        return np.array(self._vocabulary.words.to_pylist(), object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_vocabulary")

    def _section(self, model: type[Settings]) -> Settings:
        return section_of(model, **{name: getattr(self, name) for name in model.model_fields})

    def _fit(self, texts: Iterable[str | None], y: Any) -> list[Tokens]:
        tokenizer = self._section(TokenSettings).tokenizer()
        limits, curves = self._section(VocabularySettings), self._section(CurveSettings)
        parts = _tokenize(texts, tokenizer)
        counts = vocabulary.add_counts(map(vocabulary.count, parts))
        words = vocabulary.choose([counts], sum(map(len, parts)), limits.min_df, limits.max_df, limits.max_size)
        parts, weights = [words.number(part) for part in parts], words.weights(curves.power())
        if file := curves.file():
            weights = weighing.by_list(words, read_weights(file), tokenizer, str(file))[0]
        elif curves.weighting == "volume":
            weights = weighing.by_volume(join(parts), weights)
        if curves.label_power:
            if y is None:
                raise InputError("label_power learns word weights from labels. Give them to fit, or set it to 0.")
            labels, rows = targets_of(y, words.documents)[0], np.arange(words.documents)
            weights = weighing.by_labels(join(parts), weights, labels, rows, curves.label_power)
        words = replace(words, index=index_of(words.words))  # or one text would take as long as there are words
        self._tokenizer, self._vocabulary, self._curves, self._weights = tokenizer, words, curves, weights
        self._digest = words.digest(weights)
        return parts

    def _transform(self, known: Iterable[Tokens]) -> Curves:
        rest = self._weights, self._curves.sampling(), self._curves.smoothing
        return replace(concatenate([build_curves(x.offsets, x.ids, *rest) for x in known]), _digest=self._digest)


def _tokenize(texts: Any, tokenizer: Tokenizer) -> list[Tokens]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable) or hasattr(texts, "columns"):
        raise InputError(f"Expected a list or a column of texts, not one {type(texts).__name__}.")
    try:
        if not isinstance(texts, pa.Array | pa.ChunkedArray):
            texts = pa.array(texts if hasattr(texts, "dtype") else list(texts), pa.large_string(), from_pandas=True)
        texts = texts.cast(pa.large_string())
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"Every text must be a valid string or None: {error}.") from error
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    offsets = offsets_of(pc.binary_length(texts).fill_null(0).to_numpy())
    return [tokenize(texts[start:stop], tokenizer) for start, stop in list(batches(offsets, BATCH_BYTES)) or [(0, 0)]]
