"""Encoder of the role `text`, by latent semantic analysis. See `ColumnEncoder`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import sparse
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.utils.extmath import randomized_svd

from vicinal._preprocessing.encoders.base import ColumnReader, Feature

_WORD_PATTERN = re.compile(r"\w\w+")
_MAX_WORDS = 5000
_MAX_SAMPLE_ROWS = 20_000
_MAX_ROWS_WITHOUT_DEDUPLICATION = 16
_MAX_CHARACTERS = 20_000
_MIN_ROWS_TO_DROP_SINGLETONS = 50
_MAX_WORDS_IN_SHORT_TEXT = 5
_SHORT_TEXT_COMPONENTS, _LONG_TEXT_COMPONENTS = 8, 32


def tokenize_text(text: str | None) -> set[str]:
    """Return the distinct lowercase words of `text`."""
    return set(_WORD_PATTERN.findall((text or "")[:_MAX_CHARACTERS].casefold()))


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """Projects binary TF-IDF vectors on their leading singular vectors.

    Attributes
    ----------
    column : str
    words : tuple of str
    idf : ndarray of shape (n_words,)
        Inverse document frequencies.
    components : ndarray of shape (n_words, n_components)
    """

    column: str
    words: tuple[str, ...]
    idf: ndarray
    components: ndarray

    def __post_init__(self) -> None:
        if not len(self.words) == len(self.idf) == len(self.components):
            raise ValueError(f"The text model of {self.column!r} does not match its vocabulary.")

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        """Return the encoder of `column`. It has no features if no word is usable."""
        # Sorting makes the sample and the randomized SVD independent of the row order.
        texts = column.cast(pl.String).fill_null("").sort()
        texts = texts.gather_every(1 + len(texts) // _MAX_SAMPLE_ROWS)
        vectorizer = TfidfVectorizer(
            analyzer=lambda text: sorted(tokenize_text(text)),
            # A word that occurs once matches no other training row.
            min_df=2 if len(texts) >= _MIN_ROWS_TO_DROP_SINGLETONS else 1,
            max_features=_MAX_WORDS,
        )
        try:
            matrix = vectorizer.fit_transform(texts)
        except ValueError:  # the vocabulary is empty
            return cls(column.name, (), np.empty(0), np.empty((0, 0)))
        is_short = matrix.nnz <= _MAX_WORDS_IN_SHORT_TEXT * len(texts)
        count = min(*matrix.shape, _SHORT_TEXT_COMPONENTS if is_short else _LONG_TEXT_COMPONENTS)
        components = randomized_svd(matrix, count, random_state=0)[2].T.copy()
        words = tuple(vectorizer.get_feature_names_out())
        return cls(column.name, words, vectorizer.idf_, components)

    @property
    def features(self) -> tuple[Feature, ...]:
        return (Feature(self.column, "text"),) * self.components.shape[1]

    def encode_columns(self, reader: ColumnReader, warn: bool) -> ArrayLike:
        if len(reader.rows) <= _MAX_ROWS_WITHOUT_DEDUPLICATION:
            return (self._compute_tf_idf(reader.read_values(self.column)) @ self.components).T
        # Each distinct text is tokenized once: a plot's grid repeats a few texts many times.
        texts = reader.rows[self.column]
        hashes = texts.hash().to_numpy()
        _, first_rows, indices = np.unique(hashes, return_index=True, return_inverse=True)
        return (self._compute_tf_idf(texts.gather(first_rows)) @ self.components)[indices].T

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def _compute_tf_idf(self, texts: Iterable[str | None]) -> sparse.csr_array:
        """Return what the fitted TfidfVectorizer would, from the arrays that a model file keeps."""
        vocabulary = self._word_indices
        documents = [
            sorted(vocabulary[word] for word in tokenize_text(text) & vocabulary.keys())
            for text in texts
        ]
        counts = np.array([len(words) for words in documents], np.intp)
        columns = np.array([word for words in documents for word in words], np.intp)
        rows = np.repeat(np.arange(len(documents)), counts)
        norms = np.sqrt(np.bincount(rows, self.idf[columns] ** 2, len(documents)))
        entries = self.idf[columns] / norms[rows], columns, np.append(0, counts.cumsum())
        return sparse.csr_array(entries, shape=(len(documents), len(vocabulary)))
