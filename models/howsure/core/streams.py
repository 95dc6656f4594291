"""The random streams. Each use of randomness has its own, so that one call never shifts another's numbers."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """A stream's number enters its seed: changing one changes the results that users get from theirs."""

    STARTS = 0
    PROPOSALS = 1
    NUTS = 2
    SIZING = 3
    MEAN_COEFFICIENTS = 4
    SCORED_ROWS = 5
    CURVES = 6
    SUGGESTIONS = 7
    REPLICATES = 8
    PRIOR = 9
    EXACT_DRAWS = 10
    WEIGHT_FOLDS = 11
    PRIOR_PREDICTIVE = 12
    CONTRAST = 13
    CHECKED_ROWS = 14
    POSTERIOR_CHECK = 15
    PRIOR_CHECK = 17
    PLOTTED_ROWS = 18
    TIES = 19
    DONORS = 20
    NOISE_PARAMETERS = 21
    HIDDEN = 22
    MOMENTA = 23
    CHOOSING = 24
    TELLING = 25
    AVERAGES = 26
    ANSWERS = 27

    def rng(self, seed: int, *parts: int) -> np.random.Generator:
        """`parts` tell apart several uses within one stream."""
        return np.random.default_rng([seed, 1 + len(parts), int(self), *parts])

    def same_for_all(self) -> np.random.Generator:
        """For choices of rows, which must agree between fits of any seeds: az.compare pairs rows by position."""
        return self.rng(0)
