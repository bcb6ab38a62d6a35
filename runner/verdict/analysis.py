"""Entry point of the analysis: compute metrics, verdicts and a recommendation from scored answers."""

from thinkworth.runner.verdict.decision.error_bounds import BoundedMetrics, compute_bounded_metrics
from thinkworth.runner.verdict.decision.pairs import choose_pairs, list_compared_pairs, list_faults
from thinkworth.runner.verdict.decision.preferences import has_only_preferences, has_preferences, resolve_preferences
from thinkworth.runner.verdict.decision.run_verdicts import RunVerdicts
from thinkworth.runner.verdict.inputs import AnalysisInput, ConfigurationInfo
from thinkworth.runner.verdict.load import apply_latency_limit
from thinkworth.runner.verdict.models import (
    BudgetCurve,
    Changes,
    ConfigurationResult,
    Metrics,
    Recommendation,
    Recovery,
    RunAnalysis,
)
from thinkworth.runner.verdict.recommendation import advice, selection
from thinkworth.runner.verdict.recommendation.budgets import build_budget_curves
from thinkworth.runner.verdict.recommendation.policies import build_policy
from thinkworth.runner.verdict.recommendation.recovery import build_recoveries
from thinkworth.runner.verdict.reporting.budget_summary import list_sections
from thinkworth.runner.verdict.reporting.judge_summary import summarize_judging
from thinkworth.runner.verdict.reporting.phrases import build_pair_labels, build_short_names, quote_name
from thinkworth.runner.verdict.reporting.verdict_formatter import VerdictFormatter, describe_method
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL, AnswerMatrix
from thinkworth.runner.verdict.statistics.metrics import set_frontier_flags
from thinkworth.runner.verdict.statistics.stratification import RunMatrices, build_matrices, stratify_metrics


def analyze_run(inputs: AnalysisInput) -> RunAnalysis:
    pairs = choose_pairs(inputs.configurations, inputs.baseline)
    resolved_inputs = resolve_preferences(inputs, list_compared_pairs(inputs.configurations, pairs))
    matrices = build_matrices(resolved_inputs)
    metrics = {info.name: _compute_metrics(info, matrices, resolved_inputs) for info in inputs.configurations}
    observed_metrics = {name: [group.observed for group in groups] for name, groups in metrics.items()}
    valid_metrics = [observed_metrics[info.name] for info in inputs.configurations if not list_faults(info)]
    for alternatives in zip(*valid_metrics, strict=True):
        set_frontier_flags(alternatives)
    # With preferences and several pairs, a difference in accuracy is not a gain, so only the verdicts can rank.
    is_pairwise = has_preferences(inputs) and len(pairs) > 1
    candidate_policies = (build_policy(pair, matrices.overall, inputs, metrics[pair.candidate.name]) for pair in pairs)
    policies = [] if is_pairwise else list(filter(None, candidate_policies))
    set_frontier_flags(policies, [points[OVERALL] for points in valid_metrics])
    short_names, categories = build_short_names(inputs.configurations), matrices.categories.categories
    results = [
        _build_result(info, short_names[info.name], categories, observed_metrics[info.name])
        for info in inputs.configurations
    ]
    run_verdicts = RunVerdicts(inputs, pairs, matrices, metrics)
    _add_verdict_text(run_verdicts, inputs, observed_metrics, has_categories=len(categories) > 1)
    verdicts = run_verdicts.list_verdicts()
    overall_verdicts, bounds = verdicts[: len(pairs)], {name: groups[OVERALL] for name, groups in metrics.items()}
    options = selection.list_options(results, bounds, inputs.criteria)
    best_name = selection.recommend_configuration(options, overall_verdicts, inputs.criteria, ranks_by_gain=is_pairwise)
    main_verdict = selection.select_leading_verdict(overall_verdicts, best_name)
    advantage = run_verdicts.draw_advantage(best_name, [option.name for option in options]) if best_name else None
    has_unmet_limits = not selection.can_meet_limits(results, bounds, inputs.criteria)
    complete_matrix = matrices.overall if matrices.category_sizes is None else matrices.categories
    judging = summarize_judging(resolved_inputs, pairs, overall_verdicts, complete_matrix)
    advisor = advice.Advisor(
        inputs, results, verdicts, main_verdict, best_name, has_unmet_limits, judging, matrices.overall.is_provisional
    )
    recommendation = advisor.build_recommendation(advantage)
    results_by_name = {result.name: result for result in results}
    curves = [] if is_pairwise else build_budget_curves(matrices.overall, inputs, results_by_name)
    recoveries = build_recoveries(matrices.categories, resolved_inputs)
    budget_step = _describe_budgets(curves, recoveries, results, recommendation)
    return RunAnalysis(
        headline=advisor.format_headline(recommendation),
        next_steps=" ".join(filter(None, [advisor.format_next_steps(recommendation), budget_step])),
        recommended=best_name,
        recommendation=recommendation,
        judging=judging,
        leading=main_verdict,
        configurations=results,
        verdicts=verdicts,
        budget_curves=curves,
        recoveries=recoveries,
        policies=policies,
        categories=categories,
        score_label="Preferred or tied" if has_only_preferences(inputs) else "Accuracy",
        method=describe_method(inputs, sum(verdict.decision != "invalid" for verdict in verdicts)),
    )


def list_changes(inputs: AnalysisInput, baseline: str, candidate: str) -> Changes:
    """Return the question numbers counted in a verdict's `fixed` and `broke`."""
    infos = [info for info in inputs.configurations if info.name in (baseline, candidate)]
    matrix = AnswerMatrix(resolve_preferences(inputs, choose_pairs(infos, baseline)))
    gains, numbers = matrix.compute_raw_gains(baseline, candidate), matrix.question_numbers
    return Changes(fixed=numbers[gains > 0].tolist(), broke=numbers[gains < 0].tolist())


def _describe_budgets(
    curves: list[BudgetCurve],
    recoveries: list[Recovery],
    results: list[ConfigurationResult],
    recommendation: Recommendation | None,
) -> str:
    """Summarize the budget section that contains the recommended configuration, or else the first section."""
    if recommendation and recommendation.blocker_kind:  # grades or retries could change the counts
        return ""
    choice = recommendation.choice if recommendation else None
    sections = list_sections(curves, recoveries, {result.name: result.label for result in results})
    if (section := max(sections, key=lambda section: choice in section.names, default=None)) is None:
        return ""
    return f"For {quote_name(section.title)}: {section.summary}" if section.title else section.summary


def _compute_metrics(info: ConfigurationInfo, matrices: RunMatrices, inputs: AnalysisInput) -> list[BoundedMetrics]:
    matrix, rows = matrices.categories, matrices.categories.rows[info.name]
    groups = compute_bounded_metrics(matrix, rows, inputs, info.wait_basis)
    if matrices.overall is not matrix:
        overall_rows = matrices.overall.rows[info.name]
        overall = compute_bounded_metrics(matrices.overall, overall_rows, inputs, info.wait_basis)[OVERALL]
        if (sizes := matrices.category_sizes) is not None:
            case_matrices = matrix, matrix.worst_case, matrix.best_case
            overall = BoundedMetrics(
                *(
                    stratify_metrics([group[case] for group in groups], overall[case], case_matrix, rows, sizes)
                    for case, case_matrix in enumerate(case_matrices)
                )
            )
        groups[OVERALL] = overall
    if load := apply_latency_limit(info.load, inputs.criteria.longest_wait_s):
        for group in groups:
            for case_metrics in group:
                case_metrics.load = load
    return groups


def _build_result(
    info: ConfigurationInfo, short_name: str, categories: list[str], metrics: list[Metrics]
) -> ConfigurationResult:
    return ConfigurationResult(
        **dict(metrics[OVERALL]),
        **info.model_dump(include={"name", "model", "template", "thinking", "findings"}),
        short_name=short_name,
        categories={
            category: group.model_copy(update={"load": None}) if group.load else group
            for category, group in zip(categories, metrics[1:], strict=True)
        },
    )


def _add_verdict_text(
    run_verdicts: RunVerdicts, inputs: AnalysisInput, metrics: dict[str, list[Metrics]], *, has_categories: bool
) -> None:
    for pair, verdicts in run_verdicts.verdicts_by_pair:
        labels = build_pair_labels(pair, inputs.configurations)
        for group_index, verdict in enumerate(verdicts):
            baseline, candidate = (metrics[name][group_index] for name in pair.names)
            formatter = VerdictFormatter(verdict, pair, labels, baseline, candidate, inputs.criteria, has_categories)
            verdict.headline, verdict.explanation = formatter.format_headline(), formatter.format_explanation()
