"""Format a verdict's headline and explanation without statistical terms."""

from dataclasses import dataclass

from thinkworth.runner.formatting import format_count, format_percent
from thinkworth.runner.verdict.decision.pairs import Pair, list_faults
from thinkworth.runner.verdict.inputs import AnalysisInput, Criteria
from thinkworth.runner.verdict.models import Metrics, Verdict
from thinkworth.runner.verdict.reporting import phrases
from thinkworth.runner.verdict.reporting.phrases import PairLabels, format_points, format_sentence, quote_name

_CONFIDENCE_TEXT = (
    "the chance that luck led to a wrong call, here or elsewhere in this report, is about 1 in 20 at most"
)
_NO_PAIRS_TEXT = "no question has an answer from both sides"
_MIN_PASSAGES = 10
_MIN_ERROR_RATE = 0.1  # the headline reports error rates at or above this threshold


@dataclass(frozen=True)
class VerdictFormatter:
    verdict: Verdict
    pair: Pair
    labels: PairLabels
    baseline: Metrics
    candidate: Metrics
    criteria: Criteria
    has_categories: bool

    def format_headline(self) -> str:
        verdict, switch_text = self.verdict, self.labels.adopt
        detail = f"{self._gain_and_cost}{self._caveat}{self._error_rate_text}"
        if verdict.decision == "invalid":
            faulty_info = self.pair.candidate if list_faults(self.pair.candidate) else self.pair.baseline
            action = f"no verdict on whether to {switch_text}"
            detail = f"{quote_name(faulty_info.name)} did not run as it claims"
        elif verdict.needs_retry:
            return self._format_retry_headline()
        elif verdict.reason == "no_answers":
            action, detail = f"no verdict yet on whether to {switch_text}", _NO_PAIRS_TEXT
        elif verdict.reason == "unreviewed":
            scope = "" if verdict.question_category is None else f" in {verdict.category}"
            count_text = format_count(verdict.ungraded, "answer")
            return (
                f"Grade these first: {count_text}{scope} could decide whether to {switch_text}{self._setting_suffix}."
            )
        elif verdict.decision == "undecided":
            action = switch_text if verdict.choice == verdict.candidate else self.labels.keep
            action = f"for now, {action}" if verdict.level == "too_early" else action
            is_below_floor = (self.candidate.accuracy or 0) < (self.criteria.accuracy_floor or 0)
            if is_below_floor and verdict.reason == "too_few_questions":
                detail += f", so far under {self._floor_text}"
            if not verdict.provisional:
                detail += f"; {phrases.format_probability(verdict.probability or 0)} likely to be the better of the two"
        elif verdict.decision == "stay" and verdict.choice == verdict.candidate and verdict.level == "proven":
            action = f"{self.labels.candidate} is no better than {self.labels.baseline}, but is as good for less"
        elif verdict.reason == "below_floor":
            action = f"it is not enough to {switch_text}"
        else:
            action = switch_text if verdict.choice == verdict.candidate else self.labels.keep
        if verdict.question_category is not None:
            action += f" for {verdict.category}"
        prefix = "overall, " if self.has_categories and verdict.question_category is None else ""
        return format_sentence(f"{prefix}{self.labels.setting}{action}: {detail}")

    def _format_retry_headline(self) -> str:
        verdict = self.verdict
        scope = "" if verdict.question_category is None else f" for {verdict.category}"
        detail = _NO_PAIRS_TEXT if verdict.gain is None else phrases.format_error_range(verdict)
        decision = f"whether to {self.labels.adopt}{scope}{self._setting_suffix}"
        return format_sentence(f"{phrases.format_retry(verdict.errors)} before deciding {decision}: {detail}")

    def format_explanation(self) -> str:
        if self.verdict.decision == "invalid":
            parts = [
                f"{quote_name(configuration.name)} has a fault: {finding.message}"
                for configuration in (self.pair.baseline, self.pair.candidate)
                for finding in list_faults(configuration)
            ]
            parts += ["its scores say nothing about the setting it is named for, so fix this and run again"]
        elif self.verdict.reason == "no_answers":
            parts = ["a comparison needs both sides to have answered the same questions", self._error_text]
        elif self.verdict.reason == "errors":
            parts = [self._error_text, self._format_error_bounds(), self._observed_text, self._unanswered_text]
            parts += [*self._advice, self._latency_note]
        else:
            parts = [self._observed_text, self._judge_text, self._unanswered_text, self._interval_text]
            parts += [self._reason_text, *self._advice, self._error_text, self._latency_note]
        return " ".join(format_sentence(part) for part in parts if part)

    @property
    def _setting_suffix(self) -> str:
        return f" {self.labels.setting.removesuffix(', ')}" if self.labels.setting else ""

    @property
    def _gain_and_cost(self) -> str:
        verdict = self.verdict
        gain, cost = phrases.describe_gain(verdict), phrases.describe_cost(verdict.wait_ratio, verdict.token_ratio)
        return (" for " if gain.startswith("+") else ", ").join(filter(None, [gain, cost]))

    @property
    def _floor_text(self) -> str:
        return f"your accuracy floor of {phrases.format_threshold(self.criteria.accuracy_floor or 0)}"

    @property
    def _limit_text(self) -> str:
        return f"your p95 wait limit of {self.criteria.longest_wait_s or 0:g} s"

    @property
    def _caveat(self) -> str:
        """The deciding reason, if it is not the gain."""
        return {
            "reaches_floor": f", and it lifts accuracy over {self._floor_text}",
            "baseline_too_slow": f", and only it keeps within {self._limit_text}",
            "below_floor": f", still under {self._floor_text}",
            "too_slow": f", which runs past {self._limit_text}",
            "floor_unsure": f", and too close to {self._floor_text} to call",
            "wait_unsure": f", and not clearly within {self._limit_text}",
            "provisional": ", on a judge's unchecked grades",
            "cut_off": ", but replies cut off by the token cap could change that",
        }.get(self.verdict.reason, "")

    @property
    def _error_rate_text(self) -> str:
        rate = max(item.error_count / max(sum(item.outcomes.values()), 1) for item in (self.baseline, self.candidate))
        return f", with {rate:.0%} of one side's answers lost to server errors" if rate >= _MIN_ERROR_RATE else ""

    @property
    def _observed_text(self) -> str:
        verdict = self.verdict
        sample = format_count(verdict.questions, "question")
        if verdict.passages < verdict.questions:
            sample += f" from {format_count(verdict.passages, 'passage')}"
        if verdict.errors:
            sample += " that both answered"
        return (
            f"on {sample}, {self.labels.candidate} fixed {verdict.fixed:,} and broke {verdict.broke:,}, scoring "
            f"{format_percent(verdict.candidate_accuracy)} against {format_percent(verdict.baseline_accuracy)} "
            f"with {self.labels.baseline}"
        )

    @property
    def _judge_text(self) -> str:
        verdict = self.verdict
        if verdict.judge_gain is None or not verdict.labels or verdict.provisional:
            return ""
        judge_gain, labels = format_points(verdict.judge_gain, signed=True), format_count(verdict.labels, "question")
        return (
            f"the judge alone found {judge_gain}; labels on {labels} correct the scores and the range, not the counts"
        )

    @property
    def _interval_text(self) -> str:
        gain_range = phrases.format_gain_range(self.verdict, "and")
        return f"on more questions like these, the change would very likely lie between {gain_range}"

    @property
    def _reason_text(self) -> str:
        baseline, candidate = self.labels.baseline, self.labels.candidate
        margin_text = f"the {100 * self.criteria.margin:g}-point gain that is worth paying for"
        cut_off_count = sum(metrics.outcomes.get("cut_off", 0) for metrics in (self.baseline, self.candidate))
        timing, name = (self.candidate, candidate) if self.verdict.reason == "too_slow" else (self.baseline, baseline)
        users = f" and {format_count(timing.load.users, 'user')}" if timing.load else ""
        slow_text = f"with {name}{users}, more than 1 reply in 20 runs past {self._limit_text}"
        return {
            "gain_above_margin": f"even the low end beats {margin_text}",
            "gain_below_margin": f"even the high end falls short of {margin_text}",
            "reaches_floor": f"{baseline} is clearly under {self._floor_text}, and {candidate} is clearly over it",
            "below_floor": f"{candidate} is clearly under {self._floor_text}, so switching would not be enough",
            "too_slow": slow_text,
            "baseline_too_slow": slow_text,
            "too_few_questions": f"that leaves room on both sides of {margin_text}",
            "floor_unsure": f"these questions cannot yet show whether {self._floor_text} is met",
            "wait_unsure": f"the wait has not been measured precisely enough to compare with {self._limit_text}",
            "unreviewed": f"{format_count(self.verdict.ungraded, 'answer awaits', 'answers await')} review, "
            "counted as wrong for now; the verdict could change with them, so grade them first",
            "provisional": "a judge can favour longer replies, so this is provisional until reviewers label a sample",
            "cut_off": f"the token cap cut off {format_count(cut_off_count, 'reply', 'replies')}, "
            "counted as wrong; the verdict could change if they were allowed to finish",
        }[self.verdict.reason]

    @property
    def _advice(self) -> list[str]:
        verdict = self.verdict
        if verdict.decision != "undecided":
            return [] if verdict.reason in ("too_slow", "baseline_too_slow") else [_CONFIDENCE_TEXT]
        advice = [self._interim_advice]
        if verdict.passages < min(verdict.questions, _MIN_PASSAGES):
            advice.append("questions on one passage tend to go right or wrong together, so new passages help most")
        if verdict.more_questions:
            advice.append(f"at this rate, about {verdict.more_questions:,} more questions would prove it either way")
        elif verdict.reason in ("too_few_questions", "floor_unsure"):
            advice.append("it is too close, or too early, to say how many more questions would prove it")
        if verdict.cap_to_try or verdict.reason == "cut_off":
            limit_text = f"a cap of {verdict.cap_to_try:,} tokens" if verdict.cap_to_try else "a higher token cap"
            advice.append(f"try {limit_text} so that cut-off replies can finish, or declare the cap a real limit")
        return advice

    @property
    def _interim_advice(self) -> str:
        verdict, baseline, candidate = self.verdict, self.labels.baseline, self.labels.candidate
        name = candidate if verdict.choice == verdict.candidate else baseline
        if verdict.level == "safe":
            loss = phrases.format_loss(verdict.expected_loss or 0)
            return f"that is not proof, but choosing {name} is safe: the expected loss is {loss}"
        return f"of the two, use {name} for now"

    @property
    def _unanswered_text(self) -> str:
        cut_off_count, no_answer_count = (
            self.candidate.outcomes.get(outcome, 0) for outcome in ("cut_off", "no_answer")
        )
        if self.verdict.reason == "cut_off" or not cut_off_count + no_answer_count:
            return ""
        cut_off_text = f" ({cut_off_count:,} cut off by the token cap)" if cut_off_count else ""
        replies = format_count(cut_off_count + no_answer_count, "reply", "replies")
        return f"with {self.labels.candidate}, {replies} gave no answer{cut_off_text}, counted as wrong"

    @property
    def _error_text(self) -> str:
        labelled_metrics = ((self.baseline, self.labels.baseline), (self.candidate, self.labels.candidate))
        failures = " and ".join(
            f"{format_count(metrics.error_count, 'request')} failed with {name}"
            for metrics, name in labelled_metrics
            if metrics.error_count
        )
        if not failures or self.verdict.reason == "no_answers":
            return failures
        if self.verdict.reason == "errors":
            return f"{failures}; hard questions and long replies tend to fail most, so the rest can mislead"
        return f"{failures}; the range and the verdict hold whether those answers would have been right or wrong"

    def _format_error_bounds(self) -> str:
        cases = (self.verdict.worst_case, self.verdict.best_case)
        low, high = (format_points(case.gain, signed=True) for case in cases if case)
        text = f"the change is {low} if the missing answers all go against {self.labels.candidate}"
        latency_text = f", and any of them could run past {self._limit_text}" if self.criteria.longest_wait_s else ""
        return f"{text}, and {high} if they all go its way{latency_text}"

    @property
    def _latency_note(self) -> str:
        if self.candidate.wait_basis == "imported":
            return "waits are as given in the file, at an unknown load"
        is_estimated = "estimated" in (self.baseline.wait_basis, self.candidate.wait_basis)
        return "waits are for one user, estimated from a sample of requests sent alone" if is_estimated else ""


def describe_method(inputs: AnalysisInput, comparison_count: int) -> str:
    criteria = inputs.criteria
    parts = [
        "Configurations are compared on the same questions. A switch needs the whole range of the gain to lie above "
        f"{100 * criteria.margin:g} points, and a stay needs it to lie below.",
        "Because this run was unfinished, could stop early or extends what had been seen before, ranges come from a "
        "betting confidence sequence, which holds however often the results are looked at."
        if inputs.is_sequential
        else "Ranges are 95% score intervals: Wilson's for accuracy and Tango's for a gain.",
        "Questions on one passage, and repeats of one question, count as fewer independent answers.",
        comparison_count > 1
        and f"The ranges of gains are widened so that all {comparison_count:,} hold together 95% of the time.",
        "Unreviewed answers and cut-off replies count as not correct.",
        "The choice is the side of that margin with the higher posterior probability, and its expected loss is the "
        "accuracy that it forgoes on average. It is safe to act on, though not proven, at an expected loss of at most "
        f"{100 * inputs.max_expected_loss:g} points.",
        bool(inputs.judges)
        and "A judge's grades are corrected by prediction-powered inference from a random sample of labels.",
        "Server errors are left out of accuracies and gains, but every range and decision allows for their being all "
        "right or all wrong, on either side.",
        criteria.cap_is_limit and "The token cap is taken as a real limit.",
        criteria.accuracy_floor and f"Accuracy must reach {phrases.format_threshold(criteria.accuracy_floor)}.",
        criteria.longest_wait_s and f"19 replies in 20 must arrive within {criteria.longest_wait_s:g} s.",
        inputs.block_sizes is not None and "Only the leading blocks of questions that were completed are counted.",
        inputs.balanced_blocks is not None
        and len(inputs.categories or ()) > 1
        and "Categories stopped separately, so overall figures weight each by its share of the set. Overall ranges and "
        "decisions rest on the questions before the first stop.",
    ]
    return " ".join(part for part in parts if isinstance(part, str))
