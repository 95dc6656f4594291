"""Texts as sparse word counts."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from howsure.core.names import fold

# The regex package's \w takes in combining marks and joiners, at which the standard one splits Indic and Thai words.
_WORD = r"\w+(?:'\w+)*"


def word_counts(texts: pd.Series, vocabulary: Sequence[str] | None = None) -> tuple[sparse.csr_array, list[str]]:
    """Counts (rows, words) and their words: those of `vocabulary`, or all that occur."""
    import regex

    find = regex.compile(_WORD).findall
    rows = [find(fold(text).replace("\u2019", "'")) for text in texts.astype("str").fillna("").tolist()]
    codes, found = pd.factorize(np.array(list(itertools.chain.from_iterable(rows)), dtype=object))
    owners = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    words = list(found if vocabulary is None else vocabulary)
    if vocabulary is not None:
        codes = pd.Index(words, dtype=object).get_indexer(found)[codes]
    known = codes >= 0
    return sparse.csr_array((np.ones(known.sum()), (owners[known], codes[known])), shape=(len(rows), len(words))), words


def as_texts(counts: sparse.csr_array, vocabulary: Sequence[str]) -> list[str | None]:
    """Texts that have these counts: each row's words in the vocabulary's order."""
    words = np.repeat(np.array(vocabulary, dtype=object)[counts.indices], counts.data.astype(int))
    return [" ".join(row) or None for row in np.split(words, np.cumsum(counts.sum(axis=1)).astype(int)[:-1])]
