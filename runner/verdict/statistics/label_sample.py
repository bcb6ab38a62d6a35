"""The random order in which reviewers label a judge's grades."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MIN_LABELS = 20  # labelled questions below which a verdict that depends on a judge is provisional


def compute_sample_keys(positions: ArrayLike, seed: int) -> NDArray[np.uint64]:
    """Return a sort key for each question position. The labelled prefix of that order is the random sample.

    The key is a SplitMix64 hash, so a question retains its key when the run is extended or exported.
    """
    keys = (np.asarray(positions, np.uint64) + np.uint64(seed % 2**32 * 2**31 + 1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(multiplier)
    return keys ^ keys >> np.uint64(31)
