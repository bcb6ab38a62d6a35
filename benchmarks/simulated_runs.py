"""Build analysis inputs from arrays of outcomes, for the statistical benchmarks and their tests."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from thinkworth.runner.verdict.inputs import AnalysisInput, ConfigurationInfo
from thinkworth.runner.verdict.statistics.answer_matrix import COSTS

Array = NDArray[Any]


def build_runs(
    is_correct: Array, *, passage_size: int = 1, repeats: int = 1, columns: dict[str, Array] | None = None
) -> AnalysisInput:
    """Return one input in which each simulated run is a category. Configuration "0" is the baseline.

    `is_correct` and each of `columns` have the shape (configurations, runs, questions * repeats).
    """
    configuration, run, index = np.indices(is_correct.shape).reshape(3, -1)
    question_count = is_correct.shape[2] // repeats
    names, categories = [str(name) for name in range(len(is_correct))], [f"{run:05}" for run in range(run.max() + 1)]
    frame = {
        "configuration": pd.Categorical.from_codes(configuration, pd.Index(names)),
        "category": pd.Categorical.from_codes(run, pd.Index(categories)),
        "question": run * question_count + index // repeats,
        "passage": run * question_count + index // repeats // passage_size,
        "outcome": pd.Categorical.from_codes(is_correct.ravel().astype(int), pd.Index(["wrong", "correct"])),
        "repeat": index % repeats,
    }
    frame |= {"block": 0, "answer_hash": 0, **dict.fromkeys(COSTS, np.nan)}
    frame |= {name: np.broadcast_to(values, is_correct.shape).ravel() for name, values in (columns or {}).items()}
    return AnalysisInput([ConfigurationInfo(name=name) for name in names], pd.DataFrame(frame))
