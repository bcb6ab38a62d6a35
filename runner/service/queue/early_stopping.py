"""Early stopping of decided categories. Blocks are analyzed in planned order, regardless of completion order."""

import json
from collections import defaultdict
from dataclasses import replace

from thinkworth.db import answers, runs
from thinkworth.db.store import Store
from thinkworth.runner.service.results.service import ResultService
from thinkworth.runner.service.runs.lease import RunLease
from thinkworth.runner.service.runs.lifecycle import load_run, parse_stops
from thinkworth.runner.verdict.inputs import AnalysisInput, Criteria
from thinkworth.runner.verdict.models import RunAnalysis, Verdict

MIN_QUESTIONS_FOR_FAULT, MIN_QUESTIONS_FOR_LATENCY = 100, 30


def stop_decided_categories(store: Store, results: ResultService, lease: RunLease) -> int:
    """Stop the categories that newly completed blocks decide. Return the total number of analyzed blocks."""
    run_id, stop_blocks = lease.run_id, parse_stops(load_run(store, lease.run_id))
    open_blocks = answers.find_incomplete_blocks(store, run_id, lease.spec.answers_per_question, lease.analyzed_blocks)
    last_block = len(runs.get_block_sizes(store, run_id)) - 1  # stopping after the last block saves nothing
    complete_count = min((open_blocks[category] for category in open_blocks.keys() - stop_blocks), default=last_block)
    analysis_input, rules = None, {"if_proven": lease.spec.until_decided, "if_safe": bool(lease.spec.max_expected_loss)}
    for block_count in range(max(lease.analyzed_blocks + 1, lease.spec.min_stop_block), complete_count + 1):
        analysis_input = analysis_input or results.get_analysis_input(run_id)
        if len(stop_blocks) == len(analysis_input.categories or ()):
            break
        categories = find_decided_categories(analysis_input, block_count, **rules)
        if new_categories := categories - stop_blocks.keys():
            stop_blocks |= dict.fromkeys(new_categories, block_count)
            runs.update_run(store, run_id, stops=json.dumps(stop_blocks))
            analysis_input = None
    return max(complete_count, lease.analyzed_blocks)


def find_decided_categories(
    analysis_input: AnalysisInput, block_count: int, *, if_proven: bool = True, if_safe: bool = False
) -> set[str]:
    """Return the categories in which the first `block_count` blocks make every comparison proven, or safe to act on.

    A safe category stops only once the run's recommendation is safe too.
    """
    from thinkworth.runner.verdict.analysis import analyze_run

    completed_answers = analysis_input.answers[analysis_input.answers["block"] < block_count]
    # The load test follows the answers, so stopping cannot depend on it.
    analysis = analyze_run(replace(analysis_input, answers=completed_answers, block_sizes=None, users=None))
    is_run_safe = analysis.recommendation is not None and analysis.recommendation.level != "too_early"

    def is_final(verdict: Verdict) -> bool:
        if verdict.decision == "undecided":
            return if_safe and is_run_safe and verdict.level == "safe"
        is_enabled = if_proven or is_run_safe or analysis.recommended is None or verdict.decision == "invalid"
        return is_enabled and _has_enough_questions(verdict, analysis, analysis_input.criteria)

    sole_category = analysis.categories[0] if len(analysis.categories) == 1 else None
    verdicts_by_category: dict[str | None, list[Verdict]] = defaultdict(list)
    for verdict in analysis.verdicts:
        verdicts_by_category[sole_category or verdict.question_category].append(verdict)
    return {
        category
        for category, verdicts in verdicts_by_category.items()
        # A configuration with a fault does not delay stopping for valid configurations.
        for relevant_verdicts in [[candidate for candidate in verdicts if candidate.decision != "invalid"] or verdicts]
        if category and all(map(is_final, relevant_verdicts))
    }


def _has_enough_questions(verdict: Verdict, analysis: RunAnalysis, criteria: Criteria) -> bool:
    """Return False if `verdict` rests on a fault or a latency limit, which have no test, and its sample is small."""
    if verdict.reason == "fault":
        return verdict.questions >= MIN_QUESTIONS_FOR_FAULT
    if verdict.reason in ("too_slow", "baseline_too_slow"):
        name = verdict.candidate if verdict.reason == "too_slow" else verdict.baseline
        (slow_result,) = (result for result in analysis.configurations if result.name == name)
        median_latency = slow_result.categories.get(verdict.question_category or "", slow_result).wait_median_s
        return verdict.questions >= MIN_QUESTIONS_FOR_LATENCY and (median_latency or 0) > (criteria.longest_wait_s or 0)
    return True
