"""Analysis of structured answers: schema validity, and each field's accuracy and paired gain."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from thinkworth.runner.formatting import format_count
from thinkworth.runner.scoring.parsing.json_parser import parse_json
from thinkworth.runner.service.results.field_models import Effect, FieldAccuracy, FieldAnalysis, FieldGain, FieldResult
from thinkworth.runner.verdict.decision.comparison import create_gain_test
from thinkworth.runner.verdict.decision.pairs import Pair, choose_pairs
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.reporting.phrases import build_pair_labels, format_list, format_sentence, quote_name
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import ClusteredScores, Floats, MeanTest, safe_divide
from thinkworth.runner.verdict.statistics.metrics import ALPHA

MAX_FIELDS = 50
_MAX_SUMMARIZED_PAIRS = 6
_MAX_UNGRADED_RATE = 0.1  # above it, the observed gain of a field is not reported
_ABSENT, _CORRECT, _WRONG, _REVIEW = range(4)
_OUTCOME_CODES = {"correct": _CORRECT, "wrong": _WRONG, "review": _REVIEW}

type _OutcomeCodes = np.typing.NDArray[np.int8]  # an outcome code by (field, answer)


class _OutcomeCounts(NamedTuple):
    """One configuration's answer counts. Each array is indexed by (field, question)."""

    scored: Floats
    correct: Floats
    review: Floats
    cut_off: Floats
    errors: Floats


def analyze_fields(inputs: AnalysisInput) -> FieldAnalysis | None:
    """Analyze the answers that the overall verdict counts. Return None if none of them is structured."""
    answers = inputs.answers
    if not (answers["field_outcomes"].notna().any() or answers["schema_valid"].notna().any()):
        return None
    if inputs.balanced_blocks is not None and len(inputs.categories or ()) > 1:
        answers = answers[answers["block"] < inputs.balanced_blocks]
    matrix = AnswerMatrix(replace(inputs, answers=answers))
    paths, codes, omitted_count = _encode_outcomes(answers)
    counts = _count_outcomes(matrix, codes)
    is_observed = sum(count.scored.sum(axis=1) for count in counts.values()) > np.zeros(len(codes))
    pairs = [pair for pair in choose_pairs(inputs.configurations, inputs.baseline) if pair.is_valid]
    alpha = ALPHA / max(int(is_observed.sum()) * len(pairs), 1)
    gains = [_FieldComparison(pair, counts, matrix, inputs, alpha).list_gains() for pair in pairs]
    results = {
        path: FieldResult(
            configurations=_compute_accuracies(counts, index),
            gains=[gain for pair_gains in gains if (gain := pair_gains[index])],
        )
        for index, path in enumerate([None, *paths])
        if is_observed[index]
    }
    if not results:
        return None
    return FieldAnalysis(
        schema_validity=results.get(None),
        by_path={path: result for path, result in results.items() if path is not None},
        omitted_count=omitted_count,
        summary=_summarize_effects(results, pairs, inputs, omitted_count),
    )


def _encode_outcomes(answers: pd.DataFrame) -> tuple[list[str], _OutcomeCodes, int]:
    """Return the most frequent paths, the codes of schema validity followed by theirs, and the omitted path count."""
    indexes, texts = pd.factorize(answers["field_outcomes"])  # few distinct values; the index of a null is -1
    outcomes = [value if isinstance(value := parse_json(text), dict) else {} for text in texts]
    path_counts: Counter[str] = Counter()
    for outcome, answer_count in zip(outcomes, np.bincount(indexes[indexes >= 0]), strict=True):
        path_counts.update(dict.fromkeys(outcome, int(answer_count)))
    paths = [path for path, _ in path_counts.most_common(MAX_FIELDS)]
    table = [[_OUTCOME_CODES.get(str(outcome.get(path)), _ABSENT) for outcome in [*outcomes, {}]] for path in paths]
    validity = answers["schema_valid"].to_numpy(np.float64, na_value=np.nan)
    validity_codes = np.select([validity == 1, validity == 0], [_CORRECT, _WRONG], _ABSENT).astype(np.int8)
    codes = np.stack([validity_codes, *(np.array(row, np.int8)[indexes] for row in table)])
    return paths, codes, len(path_counts) - len(paths)


def _count_outcomes(matrix: AnswerMatrix, codes: _OutcomeCodes) -> dict[str, _OutcomeCounts]:
    def count_by_question(masks: np.ndarray, questions: np.ndarray) -> Floats:
        question_count = len(matrix.question_numbers)
        return np.array([np.bincount(questions[mask], minlength=question_count) for mask in masks], np.float64)

    has_field = count_by_question(codes != _ABSENT, matrix.question) > 0
    counts = {}
    for name, rows in matrix.rows.items():
        row_codes, questions = codes[:, rows], matrix.question[rows]
        is_cut_off = (row_codes == _WRONG) & matrix.has_outcome(rows, "cut_off")
        masks = (row_codes != _ABSENT, row_codes == _CORRECT, row_codes == _REVIEW, is_cut_off)
        scored, correct, review, cut_off = (count_by_question(mask, questions) for mask in masks)
        errors = has_field * count_by_question(matrix.has_outcome(rows, "error")[None], questions)
        counts[name] = _OutcomeCounts(scored, correct, review, cut_off, errors)
    return counts


def _compute_accuracies(counts: dict[str, _OutcomeCounts], index: int) -> dict[str, FieldAccuracy]:
    return {
        name: FieldAccuracy(
            answered=answer_count,
            accuracy=count.correct[index].sum() / answer_count,
            ungraded=int(count.review[index].sum()),
        )
        for name, count in counts.items()
        if (answer_count := int(count.scored[index].sum()))
    }


class _FieldComparison:
    """The paired comparison of two configurations, vectorized over fields."""

    def __init__(
        self, pair: Pair, counts: dict[str, _OutcomeCounts], matrix: AnswerMatrix, inputs: AnalysisInput, alpha: float
    ) -> None:
        self._pair, self._passages, self._inputs, self._alpha = pair, matrix.passage, inputs, alpha
        self._baseline, self._candidate = (counts[name] for name in pair.names)

    def list_gains(self) -> list[FieldGain | None]:
        """Return each field's gain, or None if no question has the field in both configurations."""
        baseline, candidate = self._baseline, self._candidate
        weight = np.minimum(baseline.scored, candidate.scored)
        accuracies = [safe_divide(count.correct, count.scored, 0) for count in (baseline, candidate)]
        observed_test = self._create_test(weight, accuracies[1] - accuracies[0])
        worst_case, best_case = self._create_extreme_tests(with_cut_offs=False)
        observed_low, observed_high = observed_test.compute_interval()
        lows = np.fmin(observed_low, worst_case.compute_interval()[0])
        highs = np.fmax(observed_high, best_case.compute_interval()[1])
        if not self._inputs.criteria.cap_is_limit:  # a higher token cap must not be able to remove the effect
            worst_case, best_case = self._create_extreme_tests(with_cut_offs=True)
        ungraded_rates = [safe_divide(count.review.sum(1), count.scored.sum(1), 0) for count in (baseline, candidate)]
        conditions = [
            (lows > 0) & worst_case.is_above(0),
            (highs < 0) & best_case.is_below(0),
            np.maximum(*ungraded_rates) > _MAX_UNGRADED_RATE,
        ]
        effects: list[Effect] = np.select(conditions, ["helps", "hurts", "ungraded"], "unclear").tolist()
        return [
            FieldGain(
                baseline=self._pair.baseline.name,
                candidate=self._pair.candidate.name,
                gain=None if effect == "ungraded" else gain,
                low=low,
                high=high,
                effect=effect,
            )
            if np.isfinite(gain)
            else None
            for gain, low, high, effect in zip(observed_test.scores.mean, lows, highs, effects, strict=True)
        ]

    def _create_extreme_tests(self, *, with_cut_offs: bool) -> tuple[MeanTest, MeanTest]:
        """Return the tests that impute each unknown outcome least and most favourably for the candidate."""
        totals, lower_bounds, upper_bounds = [], [], []
        for count in (self._baseline, self._candidate):
            totals.append(total := count.scored + count.errors)
            unknown_count = count.review + count.errors + with_cut_offs * count.cut_off
            lower_bounds.append(safe_divide(count.correct, total, 0))
            upper_bounds.append(safe_divide(count.correct + unknown_count, total, 0))
        weight = np.minimum(*totals)
        return (
            self._create_test(weight, lower_bounds[1] - upper_bounds[0]),
            self._create_test(weight, upper_bounds[1] - lower_bounds[0]),
        )

    def _create_test(self, weight: Floats, score: Floats) -> MeanTest:
        """Create the test of each field's mean `score`, clustered by passage."""
        sizes, positive_sums, negative_sums = (
            np.array([np.bincount(self._passages, row) for row in values], np.float64)
            for values in (weight, weight * np.maximum(score, 0), weight * np.maximum(-score, 0))
        )
        mask = sizes > 0
        scores = ClusteredScores(len(sizes), mask.nonzero()[0], sizes[mask], positive_sums[mask], negative_sums[mask])
        return create_gain_test(scores, self._alpha, self._inputs.is_sequential)


def _summarize_effects(
    results: dict[str | None, FieldResult], pairs: list[Pair], inputs: AnalysisInput, omitted_count: int
) -> str:
    gains = [
        ("schema validity" if path is None else quote_name(path), gain)
        for path, result in results.items()
        for gain in result.gains
    ]
    sentences = []
    for pair in pairs:
        effects = {name: gain.effect for name, gain in gains if (gain.baseline, gain.candidate) == pair.names}
        claims = [
            f"clearly {verb} {format_list(names)}"
            for verb in ("helps", "hurts")
            if (names := [name for name, effect in effects.items() if effect == verb])
        ]
        if claims:
            labels = build_pair_labels(pair, inputs.configurations)
            baseline = "" if pair.enables_thinking else f"compared with {labels.baseline}, "
            sentences.append(f"{labels.setting}{baseline}{labels.candidate} {', and '.join(claims)}")
    if len(sentences) > _MAX_SUMMARIZED_PAIRS:
        sentences[_MAX_SUMMARIZED_PAIRS:] = ["the table has further clear differences"]
    if gains and not sentences:
        sentences.append("these answers show no clear difference in any field")
    if ungraded_names := list(dict.fromkeys(name for name, gain in gains if gain.effect == "ungraded")):
        sentences.append(f"the rules cannot grade {format_list(ungraded_names)}")
    if omitted_count:
        sentences.append(f"the table omits {format_count(omitted_count, 'rarer field')}")
    return " ".join(map(format_sentence, sentences))
