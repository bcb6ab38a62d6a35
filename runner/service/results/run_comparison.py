"""Paired comparison of two runs, with the same tests that compare configurations within one run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from thinkworth.db.runs import SharedQuestion
from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count, format_percent
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.service.results.comparison_models import Change, ConfigurationMatch, Direction, RunComparison
from thinkworth.runner.service.results.config_diff import diff_configurations, diff_templates, match_configurations
from thinkworth.runner.service.results.shared_overrides import SharedOverrides
from thinkworth.runner.service.runs.lifecycle import RunSummary
from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.decision.pairs import list_faults
from thinkworth.runner.verdict.inputs import GRADE_FLAGS, AnalysisInput, ConfigurationInfo, Criteria
from thinkworth.runner.verdict.models import ConfigurationResult, RunAnalysis, Verdict
from thinkworth.runner.verdict.reporting import phrases
from thinkworth.runner.verdict.statistics.answer_matrix import COSTS, AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Ints

# Any significant change counts, and a reply truncated at `max_tokens` counts as wrong.
COMPARISON_CRITERIA = Criteria(margin=0, cap_is_limit=True)
_NO_PAIRS = "no question has an answer from both"
_PLAN_COLUMNS = ["question", "category", "passage", "block"]
_ANALYZED_COLUMNS = [*_PLAN_COLUMNS, "repeat", "outcome", "answer_hash", "answer_chars", *COSTS]
_UNJUDGED_COLUMNS = {"judge_correct": np.nan, "reply_hash": -1.0} | dict.fromkeys(GRADE_FLAGS, False)
_ADVICE_FIELDS = {"lean", "use_meanwhile", "more_questions", "cap_to_try", "choice", "probability", "expected_loss"}
_DIRECTIONS: dict[str, Direction] = {"switch": "better", "stay": "worse", "undecided": "unclear", "invalid": "invalid"}


@dataclass(frozen=True)
class ComparedRun:
    run: RunSummary
    spec: RunSpec
    metadata: dict[int, ConfigurationMetadata]
    analysis_input: AnalysisInput
    question_count: int

    @cached_property
    def _matrix(self) -> AnswerMatrix:
        return AnswerMatrix(self.analysis_input)

    def select_answers(self, position: int) -> pd.DataFrame:
        """Return the answers of the configuration at `position`; for an unfinished run, only completed blocks."""
        rows = self._matrix.rows[self.spec.configurations[position].name]
        answers = self.analysis_input.answers.iloc[rows]
        if "judge_correct" not in answers:
            return answers[_ANALYZED_COLUMNS].assign(**_UNJUDGED_COLUMNS)
        # A preference is relative to the other replies of its own run, so it says nothing about another run.
        return answers.loc[~answers["is_preference"], [*_ANALYZED_COLUMNS, *_UNJUDGED_COLUMNS]]

    @cached_property
    def cautions(self) -> list[str]:
        """The run's judge summary, and a note if its preference questions are excluded."""
        if (inputs := self.analysis_input).preferences is None:
            return []
        judging = analyze_run(inputs).judging
        cautions = [f"Run {self.run.id}: {judging.summary}"] if judging else []
        if inputs.answers["is_preference"].any():
            cautions.append(
                f"Run {self.run.id} has questions graded by preference, which are left out. To compare their replies, "
                "put both configurations in one run."
            )
        return cautions

    def get_position(self, name: str) -> int:
        names = [configuration.name for configuration in self.spec.configurations]
        if name not in names:
            raise UserError(f"Run {self.run.id} has no configuration {name!r}. Choose from: {'; '.join(names)}.")
        return names.index(name)


@dataclass(frozen=True)
class _Pairing:
    index: int
    old: int
    new: int
    frames: list[pd.DataFrame]
    lost_to_errors: int
    shared_override_count: int

    @property
    def names(self) -> tuple[str, str]:
        return f"before {self.index}", f"after {self.index}"


def compare_runs(
    old_run: ComparedRun,
    new_run: ComparedRun,
    shared_questions: list[SharedQuestion],
    pair: tuple[str, str] | None,
    overrides: SharedOverrides,
) -> RunComparison:
    """Compare the matching configurations of two runs, or only the named `pair`."""
    positions = match_configurations(old_run.spec.configurations, new_run.spec.configurations)
    requested_pair = pair and (old_run.get_position(pair[0]), new_run.get_position(pair[1]))
    if requested_pair and requested_pair not in positions:
        positions = [requested_pair]
    new_positions = np.full(old_run.question_count, -1)  # maps a position in `old_run` to one in `new_run`
    new_positions[[entry.before for entry in shared_questions]] = [entry.after for entry in shared_questions]
    pairings = []
    for index, position_pair in enumerate(positions):
        frames = [old_run.select_answers(position_pair[0]), new_run.select_answers(position_pair[1])]
        frames, change_count = overrides.apply_overrides(frames, position_pair)
        pairings.append(_Pairing(index, *position_pair, *_pair_answers(frames, new_positions), change_count))
    matches = []
    if pairings:
        analysis_input = _build_analysis_input(old_run, new_run, pairings)
        analysis, matrix = analyze_run(analysis_input), AnswerMatrix(analysis_input)
        old_positions = {entry.after: entry.before for entry in shared_questions}
        selection = [pairing for pairing in pairings if requested_pair in (None, (pairing.old, pairing.new))]
        matches = [_build_match(old_run, new_run, pairing, analysis, matrix, old_positions) for pairing in selection]
    cautions = _list_run_cautions(old_run, new_run, len(shared_questions))
    cautions += dict.fromkeys([*old_run.cautions, *new_run.cautions])
    return RunComparison(shared_questions=len(shared_questions), cautions=cautions, matches=matches)


def _pair_answers(frames: list[pd.DataFrame], new_positions: Ints) -> tuple[list[pd.DataFrame], int]:
    """Pair two runs' answers to shared questions, errors included, using the later run's positions and blocks.

    Also return the number of questions that only the earlier run answered without an error.
    """
    old_answers, new_answers = frames
    positions = new_positions[old_answers["question"].to_numpy()]
    new_questions = new_answers["question"].to_numpy()
    row_indexes = np.full(max(new_positions.max(initial=0), new_questions.max(initial=0)) + 1, -1)
    row_indexes[new_questions] = np.arange(len(new_questions))
    is_paired = (positions >= 0) & (row_indexes[positions] >= 0)
    failed_questions = np.setdiff1d(new_questions, new_questions[(new_answers["outcome"] != "error").to_numpy()])
    lost_questions = np.intersect1d(failed_questions, positions[(old_answers["outcome"] != "error").to_numpy()])
    plan_columns = {name: new_answers[name].array[row_indexes[positions[is_paired]]] for name in _PLAN_COLUMNS}
    frames = [old_answers[is_paired].assign(**plan_columns), new_answers[np.isin(new_questions, positions[is_paired])]]
    return frames, len(lost_questions)


def _build_analysis_input(old_run: ComparedRun, new_run: ComparedRun, pairings: list[_Pairing]) -> AnalysisInput:
    """Combine all `pairings` into one analysis, so that they share one false-positive rate."""
    infos = []
    for pairing in pairings:
        # The analysis pairs configurations that differ in one setting. `labels` limits it to one pairing.
        labels = {
            "template": f"pair {pairing.index}",
            "thinking": f"pair {pairing.index}",
            "prompt": None,
            "variant": 0,
        }
        for name, run, position in zip(pairing.names, (old_run, new_run), (pairing.old, pairing.new), strict=True):
            source_info = run.analysis_input.configurations[position]
            infos.append(source_info.model_copy(update=labels | {"name": name, "model": name}))
    frames = [frame for pairing in pairings for frame in pairing.frames]
    codes = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    names = pd.Index([info.name for info in infos])
    answers = pd.concat(frames, ignore_index=True).assign(configuration=pd.Categorical.from_codes(codes, names))
    is_sequential = old_run.analysis_input.is_sequential or new_run.analysis_input.is_sequential
    return AnalysisInput(
        infos, answers, COMPARISON_CRITERIA, is_sequential=is_sequential, seed=new_run.spec.seed, covers_reviews=False
    )


def _build_match(
    old_run: ComparedRun,
    new_run: ComparedRun,
    pairing: _Pairing,
    analysis: RunAnalysis,
    matrix: AnswerMatrix,
    old_positions: dict[int, int],
) -> ConfigurationMatch:
    old_info = old_run.analysis_input.configurations[pairing.old]
    new_info = new_run.analysis_input.configurations[pairing.new]
    old_metadata, new_metadata = old_run.metadata.get(pairing.old), new_run.metadata.get(pairing.new)
    results = {result.name: result for result in analysis.configurations}
    time_caution = _check_hardware(old_metadata, new_metadata) if old_info.wait_basis or new_info.wait_basis else None
    overall_change, *categories = (
        _build_change(verdict, old_info.name, new_info.name, has_comparable_times=time_caution is None)
        for verdict in analysis.verdicts
        if (verdict.baseline, verdict.candidate) == pairing.names
    )
    score_deltas = matrix.compute_raw_gains(*pairing.names)
    fixed_pairs, broken_pairs = (
        [(old_positions[question], question) for question in matrix.question_numbers[mask].tolist()]
        for mask in (score_deltas > 0, score_deltas < 0)
    )
    cautions = [
        f'"{info.name}" has a fault in run {run.run.id}: {finding.message}'
        for run, info in ((old_run, old_info), (new_run, new_info))
        for finding in list_faults(info)
    ]
    if pairing.lost_to_errors:
        phrase = format_count(pairing.lost_to_errors, "question")
        cautions.append(f"Run {new_run.run.id} has only server errors for {phrase} that run {old_run.run.id} answered.")
    if override_count := pairing.shared_override_count:
        cautions.append(
            f"Identical replies get one override here, which changes {format_count(override_count, 'outcome')}. "
            "The runs' own results can therefore differ from these figures."
        )
    return ConfigurationMatch(
        before=_restore_labels(results[pairing.names[0]], old_info),
        after=_restore_labels(results[pairing.names[1]], new_info),
        overall=overall_change,
        categories=[change for change in categories if change.verdict.questions or change.verdict.errors],
        fixed=fixed_pairs,
        broke=broken_pairs,
        lost_to_errors=pairing.lost_to_errors,
        cautions=[*cautions, *filter(None, [time_caution])],
        differences=diff_configurations(
            (old_run.spec.configurations[pairing.old], old_metadata),
            (new_run.spec.configurations[pairing.new], new_metadata),
        ),
        template_diff=diff_templates(old_metadata, new_metadata),
    )


def _restore_labels(result: ConfigurationResult, info: ConfigurationInfo) -> ConfigurationResult:
    return result.model_copy(
        update=info.model_dump(include={"name", "model", "template", "thinking"}) | {"short_name": ""}
    )


def _build_change(verdict: Verdict, baseline: str, candidate: str, *, has_comparable_times: bool) -> Change:
    direction = _DIRECTIONS[verdict.decision]
    fields = verdict.model_dump(exclude=_ADVICE_FIELDS)
    verdict = Verdict.model_validate(fields | {"baseline": baseline, "candidate": candidate})
    verdict.wait_ratio = verdict.wait_ratio if has_comparable_times else None
    verdict.headline = _format_headline(direction, verdict)
    verdict.explanation = _format_explanation(direction, verdict)
    return Change(direction=direction, verdict=verdict)


def _format_headline(direction: Direction, verdict: Verdict) -> str:
    scope = "" if verdict.question_category is None else f" in {verdict.question_category}"
    prefix = {"unclear": "No clear change", "invalid": "No verdict, because of a fault"}.get(direction, direction)
    if verdict.needs_retry:
        prefix = f"{phrases.format_retry(verdict.errors)}{scope} before comparing"
        detail = _NO_PAIRS if verdict.gain is None else phrases.format_error_range(verdict)
        return phrases.format_sentence(f"{prefix}: {detail}")
    if verdict.gain is None:
        return f"No verdict: {_NO_PAIRS}."
    if verdict.reason == "unreviewed":
        prefix = f"Review the unsure answers{scope} before comparing"
        return f"{prefix}: {phrases.describe_gain(verdict)} if none is correct."
    if verdict.reason == "provisional":
        prefix = "Provisional"
    effects = [phrases.describe_gain(verdict), phrases.describe_cost(verdict.wait_ratio, verdict.token_ratio)]
    return phrases.format_sentence(f"{prefix}{scope}: {', '.join(filter(None, effects))}")


def _format_explanation(direction: Direction, verdict: Verdict) -> str:
    if verdict.gain is None:
        return ""
    text = (
        f"On the {format_count(verdict.questions, 'question')} that both answered, accuracy went from "
        f"{format_percent(verdict.baseline_accuracy)} to {format_percent(verdict.candidate_accuracy)}: "
        f"{verdict.fixed:,} fixed and "
        f"{verdict.broke:,} broke."
    )
    if verdict.reason == "errors":
        return f"{text} Hard questions and long replies tend to fail most, so those figures can mislead."
    text += " The range in brackets is where the change would very likely lie on more questions."
    if verdict.errors:
        text += f" It allows for {format_count(verdict.errors, 'failed request')} being right or wrong."
    if direction == "invalid":
        return f"{text} A configuration with a fault is not what it claims, so fix that before trusting them."
    if verdict.reason == "unreviewed":
        return f"{text} Answers that await review could change the result, so review them first."
    if verdict.reason == "provisional":
        return f"{text} A judge graded these answers. Label a sample of both runs on the Review page to correct it."
    if direction == "unclear":
        return f"{text} That range includes zero, so luck could explain the difference."
    return f"{text} The whole range lies on one side of zero, so luck is a poor explanation."


def _check_hardware(*all_metadata: ConfigurationMetadata | None) -> str | None:
    machines = [metadata and metadata.hardware for metadata in all_metadata]
    if not all(machines):
        return "Times are not comparable: the hardware of at least one run is unknown. Compare tokens instead."
    if machines[0] != machines[1]:
        return f"Times are not comparable: one run was on {machines[0]}, and the other on {machines[1]}."
    return None


def _list_run_cautions(old_run: ComparedRun, new_run: ComparedRun, shared_count: int) -> list[str]:
    cautions = []
    identity_note = "A question is the same only if its passage, wording, expected answer and answer type all are."
    if not shared_count:
        cautions.append(f"These runs have no question in common, so their accuracy cannot be compared. {identity_note}")
    elif shared_count < max(old_run.question_count, new_run.question_count):
        cautions.append(
            f"These runs asked different questions: run {old_run.run.id} has {old_run.question_count:,} and run "
            f"{new_run.run.id} has {new_run.question_count:,}. Only the {shared_count:,} in both can be compared. "
            + identity_note
        )
    for run in {entry.run.id: entry.run for entry in (old_run, new_run)}.values():
        if run.status != "finished":
            cautions.append(
                f"Run {run.id} is unfinished ({run.status}, {run.answered:,} of {run.planned:,} answers). "
                "Only its completed blocks of questions count, under a stricter test."
            )
    return cautions
