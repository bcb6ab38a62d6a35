"""Correct a judge's grades with a random sample of reviewers' labels.

This is prediction-powered inference with power tuning (PPI++, arXiv 2311.01453). For binary grades, the tuned estimator
is post-stratification: an unlabelled answer gets the mean label of the sampled answers that have its configuration and
grade. Each configuration is calibrated separately, so a bias towards one of them cancels.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Floats, Ints, safe_divide
from thinkworth.runner.verdict.statistics.label_sample import MIN_LABELS, compute_sample_keys


@dataclass(frozen=True)
class JudgeCorrection:
    """The correction of one run. The sampling frame is the questions whose comparison depends on the judge."""

    is_in_frame: Bools  # per question
    is_sampled: Bools  # per question: it is in the labelled prefix of its stratum's sample order
    is_corrected: Bools  # per question: it is in the frame, and its stratum has enough labels
    grade: Floats  # per answer: the judge's grade, or NaN
    adjustment: Floats  # per answer: its imputed correctness minus its outcome's
    residual: Floats  # per answer: its label minus its imputed correctness; 0 outside the sample
    is_unconfirmed: Bools  # per answer: only the judge graded it, and its stratum has too few labels
    is_outside_frame: Bools  # per answer: only the judge graded it, and it cannot affect a gain


def correct_grades(
    inputs: AnalysisInput, configuration: Ints, question: Ints, stratum: Ints, is_included: Bools
) -> JudgeCorrection:
    """Correct each stratum separately. `stratum` has one index per question; the other arrays have one per answer."""
    answers, question_count = inputs.answers, len(stratum)
    grade = np.where(is_included, answers["judge_correct"].to_numpy(np.float64), np.nan)
    is_judged, is_labelled = np.isfinite(grade), answers["is_labelled"].to_numpy(bool)
    is_correct = (answers["outcome"] == "correct").to_numpy(np.float64)

    is_in_frame = np.bincount(question, is_judged, question_count) > 0
    if len(inputs.configurations) > 1 and inputs.criteria.accuracy_floor is None:
        # Identical replies have a gain of zero whatever their label.
        is_in_frame &= answers["reply_hash"].groupby(question).nunique(dropna=False).to_numpy() > 1
    is_outside_frame = is_judged & ~is_labelled & ~is_in_frame[question]
    is_judged &= is_in_frame[question]
    has_unlabelled_grade = is_in_frame & (np.bincount(question, is_judged & ~is_labelled, question_count) > 0)
    order = np.argsort(compute_sample_keys(np.unique(answers["question"]), inputs.seed))
    is_sampled = is_in_frame.copy()
    is_sampled[order] &= pd.Series(has_unlabelled_grade[order]).groupby(stratum[order]).cumsum().to_numpy() == 0
    has_enough_labels = np.bincount(stratum, is_sampled) >= np.minimum(np.bincount(stratum, is_in_frame), MIN_LABELS)
    is_corrected = is_in_frame & has_enough_labels[stratum]

    # A label outside the sample is ignored, because its reviewer chose the answer.
    is_imputed, is_reference = is_judged & is_corrected[question], is_judged & is_sampled[question]
    is_preference = answers["is_preference"].to_numpy(bool)
    cell = ((stratum[question] * len(inputs.configurations) + configuration) * 2 + is_preference) * 2 + (grade == 1)
    label_sums, label_counts = np.bincount(cell, is_reference * is_correct), np.bincount(cell, is_reference)
    cell_means = safe_divide(label_sums.astype(np.float64), label_counts.astype(np.float64))
    # If no sampled answer has a grade, assume that the judge is no more reliable on it than on the opposite grade.
    opposite_means = np.append(cell_means, np.nan)[np.arange(len(cell_means)) ^ 1]
    prediction = np.nan_to_num(np.where(np.isnan(cell_means), 1 - opposite_means, cell_means), nan=0.5)[cell]
    return JudgeCorrection(
        is_in_frame,
        is_sampled,
        is_corrected,
        grade,
        adjustment=np.where(is_imputed & ~is_reference, prediction - is_correct, 0),
        residual=np.where(is_imputed & is_reference, is_correct - prediction, 0),
        is_unconfirmed=is_judged & ~is_labelled & ~is_corrected[question],
        is_outside_frame=is_outside_frame,
    )
