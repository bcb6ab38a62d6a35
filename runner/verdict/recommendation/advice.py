"""State a run's recommendation: the action, its effect and risk, and the next steps."""

from dataclasses import dataclass
from functools import cached_property

from thinkworth.runner.formatting import format_bounds, format_count, format_duration, format_integer, format_percent
from thinkworth.runner.verdict.decision.choice import is_blocked, summarize_advantage
from thinkworth.runner.verdict.decision.pairs import list_faults
from thinkworth.runner.verdict.decision.preferences import has_only_preferences
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import (
    BlockerKind,
    ConfigurationResult,
    Forecast,
    JudgeSummary,
    Level,
    Recommendation,
    Verdict,
)
from thinkworth.runner.verdict.recommendation import limits
from thinkworth.runner.verdict.recommendation.forecast import forecast_loss
from thinkworth.runner.verdict.reporting import phrases
from thinkworth.runner.verdict.reporting.phrases import format_list, format_retry, format_sentence, quote_name
from thinkworth.runner.verdict.statistics.clustered_scores import Floats

FORECAST_SIZES = (50, 200)
_MAX_SUSPECT_ACCURACY, _MIN_SUSPECT_ANSWERS = 0.05, 5  # thresholds for doubting the expected answers
_MIN_PROVEN_PROBABILITY = 0.9
_MIN_BLOCKING_CUT_OFF_RATE = 0.25


@dataclass(frozen=True)
class Advisor:
    inputs: AnalysisInput
    results: list[ConfigurationResult]
    verdicts: list[Verdict]
    main_verdict: Verdict | None
    best_name: str | None
    has_unmet_limits: bool
    judging: JudgeSummary | None
    is_provisional: bool  # some of a judge's grades have too few labels to be corrected

    def build_recommendation(self, advantage: Floats | None) -> Recommendation | None:
        """`advantage` has the draws of the recommended configuration's advantage over its closest alternative."""
        if (verdict := self.main_verdict) is None or not self._has_answers:
            return None
        blocker_kind, blocker = self._find_blocker(verdict)
        probability, loss = (None, None) if advantage is None else summarize_advantage(advantage)
        level = "too_early" if blocker else self._classify_level(verdict, probability, loss)
        is_biased = verdict.needs_retry or verdict.reason == "unreviewed"
        has_effect = verdict.gain is not None and verdict.decision != "invalid" and not is_biased
        checked_result = self._results_by_name[self.best_name or verdict.choice or verdict.baseline]
        return Recommendation(
            choice=self.best_name,
            action=self._describe_action(),
            probability=probability,
            expected_loss=loss,
            level=level,
            effect=self._describe_effect(verdict) if has_effect else "",
            risk=phrases.describe_risk(probability, loss, is_switch=self.best_name == verdict.candidate),
            blocker=blocker,
            blocker_kind=blocker_kind,
            exclusions=limits.list_exclusions(self.results, self.inputs),
            limits=limits.check_limits(checked_result, self.inputs, is_graded=not (blocker or self.is_provisional)),
            forecasts=[] if advantage is None or blocker else self._list_forecasts(advantage, verdict),
        )

    def format_headline(self, recommendation: Recommendation | None) -> str:
        if not self._has_answers:
            has_errors = any(result.outcomes for result in self.results)
            return "Every request failed, so there is no verdict." if has_errors else "There are no answers yet."
        if recommendation is None:
            return f"{self._describe_single_result()} Add a second configuration to compare it with."
        risk = "" if recommendation.blocker else recommendation.risk
        return " ".join(filter(None, [recommendation.blocker, recommendation.heading, recommendation.effect, risk]))

    def format_next_steps(self, recommendation: Recommendation | None) -> str:
        steps, verdict = self._advise_retry(), self.main_verdict
        if verdict is None or recommendation is None:
            return " ".join(map(format_sentence, steps))
        steps += [*recommendation.exclusions, *self._describe_categories(verdict)]
        if verdict.cap_to_try and "token cap" not in recommendation.blocker:
            steps.append(f"raise the token cap to {verdict.cap_to_try:,}, so that cut-off replies can finish")
        if verdict.more_labels and not verdict.provisional:
            steps.append(
                f"labelling about {format_count(verdict.more_labels, 'more question')} would narrow the interval"
            )
        if verdict.passages == 1 < verdict.questions and len(self.inputs.block_sizes or ()) < 2:
            steps.append("every question has the same passage, so the choice holds for that passage and is not proof")
        if verdict.reason == "wait_unsure":
            steps.append("measure the wait, with a solo run or at your load, before relying on the limit")
        if self.inputs.block_sizes is not None:
            scope = f"the first {format_count(verdict.questions, 'question')} that every side has answered"
            steps.append(f"the run is unfinished, so this rests only on {scope}")
        elif recommendation.forecasts and recommendation.level == "too_early":
            steps.append(phrases.describe_forecasts(recommendation.forecasts))
        faulty_results = [result for result in self.results if result.is_faulty]
        if faulty_results and verdict.decision != "invalid":
            cause = "see the faults among the findings"
            fault_codes = ({fault.code for fault in list_faults(result)} for result in faulty_results)
            if all("thinking-switch-ignored" in codes for codes in fault_codes):
                cause = "the template ignores the thinking setting"
            names = format_list([quote_name(result.short_name) for result in faulty_results])
            steps.append(f"{names} cannot be recommended: {cause}")
        return " ".join(map(format_sentence, steps))

    @cached_property
    def _results_by_name(self) -> dict[str, ConfigurationResult]:
        return {result.name: result for result in self.results}

    @property
    def _has_answers(self) -> bool:
        return any(result.answered for result in self.results)

    def _find_blocker(self, verdict: Verdict) -> tuple[BlockerKind | None, str]:
        if self._has_suspect_answers:
            return "check", "Check the expected answers: nearly every reply was scored wrong, in every configuration."
        if verdict.needs_retry or verdict.decision == "invalid" or verdict.gain is None:
            return "retry" if verdict.needs_retry else None, verdict.headline
        if verdict.reason == "unreviewed" and self.inputs.is_judging:
            return None, f"The judge has yet to grade {format_count(verdict.ungraded, 'answer')}."
        if verdict.reason == "unreviewed":
            count_text = format_count(verdict.ungraded, "answer awaits", "answers await")
            return "grade", f"Grade these first: {count_text} review, and could change the choice."
        if verdict.provisional or (self.is_provisional and self.inputs.criteria.accuracy_floor):
            return "label", self._request_labels()
        sides = [self._results_by_name[name] for name in (verdict.baseline, verdict.candidate)]
        cut_off_rate = max(side.outcomes.get("cut_off", 0) / side.answered for side in sides)
        if verdict.reason == "cut_off" and cut_off_rate >= _MIN_BLOCKING_CUT_OFF_RATE:
            target = f" to {verdict.cap_to_try:,}" if verdict.cap_to_try else ""
            cause = f"it cut off {cut_off_rate:.0%} of one side's replies"
            return None, f"Raise the token cap{target}, or declare it a real limit: {cause}."
        return None, ""

    def _request_labels(self) -> str:
        label_count, needed_count = (self.judging.labels, self.judging.more_labels) if self.judging else (0, None)
        count_text = format_count(needed_count or 1, "more question" if label_count else "question")
        return (
            f"Provisional: a model graded these answers. Label {count_text} on the Review page to correct its grades."
        )

    @property
    def _has_suspect_answers(self) -> bool:
        """Whether every configuration has almost only wrong answers, which other outcomes cannot explain."""
        return all((result.accuracy or 0) <= _MAX_SUSPECT_ACCURACY for result in self.results) and any(
            result.outcomes.get("wrong", 0) >= max(_MIN_SUSPECT_ANSWERS, 0.75 * result.answered)
            for result in self.results
        )

    def _classify_level(self, verdict: Verdict, probability: float | None, loss: float | None) -> Level:
        if probability is None or loss is None:
            return "too_early"
        valid_verdicts = [
            other for other in self.verdicts if not other.question_category and other.decision != "invalid"
        ]
        # A proof needs a firm verdict against each configuration that the choice is compared with.
        levels = {other.level for other in valid_verdicts if other.choice == self.best_name} or {verdict.level}
        if any(other.level != "proven" and is_blocked(other) for other in valid_verdicts if other.questions):
            return "too_early"
        if levels == {"proven"} and (len(valid_verdicts) == 1 or probability >= _MIN_PROVEN_PROBABILITY):
            return "proven"
        return "too_early" if "too_early" in levels or loss > self.inputs.max_expected_loss else "safe"

    def _describe_action(self) -> str:
        if self.best_name:
            return format_sentence(phrases.describe_action(self.best_name, self.inputs.configurations))
        return (
            "No configuration meets your limits."
            if self.has_unmet_limits
            else "No configuration can be recommended yet."
        )

    def _describe_effect(self, verdict: Verdict) -> str:
        sides = [self._results_by_name[name] for name in (verdict.baseline, verdict.candidate)]
        accuracies = " → ".join(map(format_percent, (verdict.baseline_accuracy, verdict.candidate_accuracy)))
        parts = [f"{'preferred or tied' if has_only_preferences(self.inputs) else 'accuracy'} {accuracies}"]
        is_loaded = all(side.load and side.load.wait_median_s for side in sides)
        latencies = [side.load.wait_median_s if is_loaded and side.load else side.wait_median_s for side in sides]
        if None not in latencies:
            users = limits.describe_users(sides[0]) if is_loaded else ""
            parts.append(f"{'median ' * is_loaded}wait {' → '.join(map(format_duration, latencies))}{users}")
        elif None not in (token_counts := [side.completion_tokens for side in sides]):
            parts.append(f"tokens {' → '.join(map(format_integer, token_counts))}")
        prefix = "" if self.best_name == verdict.candidate else f"with {quote_name(sides[1].short_name)}: "
        return format_sentence(prefix + ", ".join(parts))

    def _list_forecasts(self, advantage: Floats, verdict: Verdict) -> list[Forecast]:
        hours = [result.machine_hours_per_1000 for result in self.results if result.answered]
        repeat_count = int(self.inputs.answers["repeat"].max()) + 1
        seconds = None if None in hours else sum(filter(None, hours)) * 3.6 * repeat_count  # per question
        return [
            Forecast(
                questions=size,
                expected_loss=forecast_loss(advantage, verdict.questions, size),
                seconds=seconds and seconds * size,
                needs_judging=self.judging is not None,
            )
            for size in FORECAST_SIZES
        ]

    def _describe_single_result(self) -> str:
        name = quote_name((result := self.results[0]).name)
        if self.has_unmet_limits:
            return "No configuration meets your limits."
        if result.is_faulty:
            return f"{name} did not run as it claims, so its score should not be trusted."
        if self._has_suspect_answers:
            return "Check the expected answers: nearly every reply was scored wrong."
        if 2 * (review_count := result.outcomes.get("review", 0)) >= result.answered:
            return f"Grade these first: {format_count(review_count, 'answer awaits', 'answers await')} review."
        accuracy = format_percent(result.accuracy)
        if self.is_provisional:
            return f"{self._request_labels()} It finds {accuracy} of the answers of {name} right."
        interval = "very likely {}% to {}%".format(*format_bounds(result.low or 0, result.high or 0))
        return f"{name} gets {accuracy} of its answers right ({interval})."

    def _describe_categories(self, main_verdict: Verdict) -> list[str]:
        """Describe the categories in which it is at least safe to depart from the overall choice."""
        exceptions = [
            verdict
            for verdict in self.verdicts
            if (verdict.baseline, verdict.candidate) == (main_verdict.baseline, main_verdict.candidate)
            and verdict.choice != main_verdict.choice
            and verdict.level != "too_early"
        ]
        exceptions.sort(key=lambda verdict: verdict.expected_loss or 0)
        if len(exceptions) < 2:
            return [verdict.headline for verdict in exceptions]
        other_categories = format_list([verdict.category for verdict in exceptions[1:]])
        return [f"{exceptions[0].headline[:-1]}; likewise for {other_categories}"]

    def _advise_retry(self) -> list[str]:
        """Return the retry step if errors affect a result and the headline does not report them."""
        if not (error_count := sum(result.error_count for result in self.results)):
            return []
        if self.main_verdict is None or not self._has_answers:
            return [format_retry(error_count)]
        if self.main_verdict.needs_retry:
            return []
        if blocked_count := sum(verdict.needs_retry for verdict in self.verdicts):
            return [f"{format_retry(error_count)}, which could change {format_count(blocked_count, 'other verdict')}"]
        return [format_retry(error_count)] if self.best_name is None else []
