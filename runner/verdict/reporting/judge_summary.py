"""Summarize a judge's part in a run: what it graded, its agreement with reviewers, and its length bias."""

from collections.abc import Sequence

import numpy as np

from thinkworth.runner.formatting import format_count, format_percent
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import JudgeSummary, Verdict
from thinkworth.runner.verdict.reporting.phrases import format_list, format_points, format_sentence
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Floats, safe_divide
from thinkworth.runner.verdict.statistics.label_sample import MIN_LABELS


def summarize_judging(
    inputs: AnalysisInput, pairs: Sequence[Pair], verdicts: Sequence[Verdict], matrix: AnswerMatrix
) -> JudgeSummary | None:
    """`matrix` has all the answers of `inputs`, and `verdicts` are the overall ones."""
    if not (correction := matrix.correction) or not (is_judged := np.isfinite(correction.grade)).any():
        return None
    label = matrix.has_outcome(np.arange(len(is_judged)), "correct").astype(np.float64)
    grade, is_sampled = np.where(is_judged, correction.grade, label), correction.is_sampled
    longer_grades, _ = _compare_by_length(inputs, matrix, pairs, (grade, label), correction.is_in_frame)
    sampled_grades, sampled_labels = _compare_by_length(inputs, matrix, pairs, (grade, label), is_sampled)
    label_count, frame_size = int(is_sampled.sum()), int(correction.is_in_frame.sum())
    needed_count = max(
        min(MIN_LABELS, frame_size) - label_count, *(verdict.more_labels or 0 for verdict in verdicts), 0
    )
    summary = JudgeSummary(
        judges=list(inputs.judges),
        graded=int(is_judged.sum()),
        is_self_judged=any(judge in (info.model or "") for judge in inputs.judges for info in inputs.configurations),
        labels=label_count,
        more_labels=needed_count or None,
        agreement=_compute_mean((grade == label)[is_judged & is_sampled[matrix.question]]),
        length_bias=_compute_mean(sampled_grades - sampled_labels),
        longer_preferred=_compute_mean(longer_grades[longer_grades != 0] > 0),
        summary="",
    )
    is_imputed = bool(correction.adjustment.any())
    return summary.model_copy(update={"summary": _format_summary(summary, len(is_judged), is_imputed=is_imputed)})


def _compute_mean(values: Floats | Bools) -> float | None:
    return float(values.mean()) if len(values) else None


def _compare_by_length(
    inputs: AnalysisInput, matrix: AnswerMatrix, pairs: Sequence[Pair], scores: Sequence[Floats], mask: Bools
) -> Floats:
    """Return, for each of `scores`, the longer reply's score minus the shorter's, in each pair on a `mask` question."""
    columns = [inputs.answers["answer_chars"].to_numpy(np.float64), *scores]

    def average_by_question(name: str) -> Floats:
        rows = matrix.rows[name][~matrix.has_outcome(matrix.rows[name], "error")]
        sums = np.array([np.bincount(matrix.question[rows], column[rows], len(mask)) for column in columns], np.float64)
        return safe_divide(sums, np.broadcast_to(matrix.scores[name].answered, sums.shape))[:, mask]

    differences = np.hstack(
        [np.empty((len(columns), 0))]
        + [average_by_question(pair.candidate.name) - average_by_question(pair.baseline.name) for pair in pairs]
    )
    differences = differences[:, np.abs(differences[0]) > 0]
    result: Floats = differences[1:] * np.sign(differences[0])
    return result


def _format_summary(summary: JudgeSummary, answer_count: int, *, is_imputed: bool) -> str:
    judges = format_list(summary.judges) if summary.judges else "unnamed"
    parts = [f"a model ({judges}) graded {summary.graded:,} of {format_count(answer_count, 'answer')}"]
    if summary.agreement is None:
        parts.append("its agreement with people and its length bias are unmeasured")
        if summary.longer_preferred is not None:
            parts[-1] += f"; it chose the longer reply {format_percent(summary.longer_preferred)} of the time"
    else:
        sample = format_count(summary.labels, "labelled question")
        parts.append(f"it agrees with people on {format_percent(summary.agreement)} of its grades, in {sample}")
        if summary.length_bias is not None:
            bias = format_points(summary.length_bias, signed=True)
            parts.append(f"its length bias (extra credit for the longer reply) is {bias}")
    if is_imputed:
        parts.append("percentages are corrected by the labels, and counts are not")
    if summary.is_self_judged:
        parts.append("it judged its own replies, which models tend to favour")
    return " ".join(map(format_sentence, parts))
