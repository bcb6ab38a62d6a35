"""Convert a stored run to the input of a fit, refusing a run that cannot support one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count, format_percent
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.policy.features import FeatureExtractor, Request
from thinkworth.runner.policy.fitting import FitInput
from thinkworth.runner.policy.outcomes import RouteOutcomes
from thinkworth.runner.policy.passages import split_recurring_prompts
from thinkworth.runner.questions.prompt import ANSWER_INSTRUCTIONS
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.layouts import build_requests, is_jinja
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.policies.routes import build_routes, select_modes
from thinkworth.runner.verdict.decision.pairs import Pair, list_faults
from thinkworth.runner.verdict.decision.preferences import has_preferences, resolve_preferences
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.reporting.phrases import format_list, quote_name
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.stratification import build_matrices

MIN_PASSAGES = 10
MAX_UNKNOWN_SHARE = 0.25  # of a configuration's grades or token counts
MIN_DISTINCT_QUESTIONS = 10
MAX_CUT_OFF_SHARE = 0.05


def build_fit_input(
    spec: RunSpec,
    metadata_by_position: Mapping[int, ConfigurationMetadata],
    inputs: AnalysisInput,
    questions: Sequence[Question],
    configuration_name: str | None,
) -> FitInput:
    modes = select_modes(inputs.configurations, configuration_name)
    if has_preferences(inputs):  # a preference is relative to one other reply, so it cannot rank three routes
        first_name, *_, last_name = modes
        infos = {info.name: info for info in inputs.configurations}
        modes = {name: modes[name] for name in (first_name, last_name)}
        inputs = resolve_preferences(inputs, [Pair(infos[first_name], infos[last_name])])
    passage_count, inputs = inputs.answers["passage"].nunique(), _split_passages(inputs, questions)
    names, matrix = list(modes), build_matrices(inputs).overall
    outcomes = RouteOutcomes(matrix, names)
    _check_outcomes(outcomes)
    configuration = next(entry for entry in spec.configurations if entry.name == names[-1])
    all_metadata = {spec.configurations[position].name: entry for position, entry in metadata_by_position.items()}
    metadata = {name: all_metadata[name] for name in names if name in all_metadata}
    fitted_questions = [questions[number] for number in outcomes.question_numbers]
    requests = build_requests(fitted_questions, configuration)
    warnings = [*_warn_about_answers(inputs, matrix, outcomes), *_warn_about_requests(list(metadata.values()))]
    if inputs.answers["passage"].nunique() > passage_count:
        warnings.append(
            "Text that many otherwise independent questions share is treated as a prompt that live requests repeat. "
            "If it is a document that they will not, give those questions a group or a context."
        )
    return FitInput(
        routes=build_routes(modes, metadata),
        outcomes=outcomes,
        requests=requests,
        extractor=_choose_extractor(fitted_questions, requests, configuration),
        measured_on=_describe_origin(configuration, metadata.get(names[-1])),
        warnings=warnings,
    )


def _split_passages(inputs: AnalysisInput, questions: Sequence[Question]) -> AnalysisInput:
    rows = inputs.answers.drop_duplicates("question")
    numbers = rows["question"].tolist()
    passages = split_recurring_prompts([questions[number] for number in numbers], rows["passage"].tolist())
    column = inputs.answers["question"].map(dict(zip(numbers, passages, strict=True)))
    return replace(inputs, answers=inputs.answers.assign(passage=column))


def _check_outcomes(outcomes: RouteOutcomes) -> None:
    if outcomes.passage_count < MIN_PASSAGES:
        raise UserError(
            f"A policy is evaluated on held-out passages, so it needs answers on at least {MIN_PASSAGES} passages or "
            f"independent questions in every mode (got {outcomes.passage_count}). Run several hundred questions."
        )
    for index, name in enumerate(map(quote_name, outcomes.names)):
        if (share := outcomes.ungraded_shares[index]) > MAX_UNKNOWN_SHARE:
            raise UserError(
                f"{format_percent(share)} of the answers of {name} are errors, ungraded, or graded by a judge that no "
                f"labels correct, and a policy allows {MAX_UNKNOWN_SHARE:.0%}. Retry the errors, and grade the answers "
                "or label the judge's sample on the Review page."
            )
        if outcomes.uncounted_shares[index] > MAX_UNKNOWN_SHARE or not outcomes.tokens[:, -1].any():
            raise UserError(
                f"Too many answers of {name} have no token count, so their cost is unknown. "
                "Give every reply its completion_tokens."
            )


def _choose_extractor(
    questions: Sequence[Question], requests: Sequence[Request], configuration: Configuration
) -> FeatureExtractor:
    """Ignore what the run added to each question: its instructions, and its passage if the questions differ."""
    layout = (configuration.layout or "").strip()
    suffixes = [*ANSWER_INSTRUCTIONS.values(), *([layout] if layout and not is_jinja(layout) else [])]
    question_extractor = FeatureExtractor(suffixes, skips_passage=True)
    has_passages = 2 * sum(bool(question.context) for question in questions) > len(questions)
    if has_passages and len(set(map(question_extractor.select_text, requests))) >= MIN_DISTINCT_QUESTIONS:
        return question_extractor
    return FeatureExtractor(suffixes)


def _describe_origin(configuration: Configuration, metadata: ConfigurationMetadata | None) -> dict[str, Any]:
    """Identify the model and the template, without a path or a URL."""
    return {
        "model": configuration.model and get_short_name(configuration.model),
        "model_hash": metadata and metadata.model_hash,
        "template": configuration.template and configuration.template.name,
        "template_hash": metadata.template_hash if metadata and metadata.template_text else None,
        "server_build": metadata and metadata.server_build,
        "max_tokens": configuration.shared_max_tokens,
    }


def _warn_about_answers(inputs: AnalysisInput, matrix: AnswerMatrix, outcomes: RouteOutcomes) -> Iterator[str]:
    if faulty_names := [quote_name(info.name) for info in inputs.configurations if list_faults(info)]:
        yield f"A configuration with a fault is never a route: {format_list(faulty_names)}."
    unnamed_infos = [info for info in inputs.configurations if info.thinking is None and not list_faults(info)]
    if omitted_names := [quote_name(info.name) for info in unnamed_infos if info.name not in outcomes.names]:
        yield f"The policy does not route to {format_list(omitted_names)}."
    if (share := outcomes.ungraded_shares.max()) > 0:
        yield (
            f"Up to {format_percent(share)} of a mode's answers are errors, ungraded, or graded by a judge that no "
            "labels correct. The loss bound assumes the worst for them, so resolving them may increase the saving."
        )
    if matrix.correction and matrix.correction.is_corrected.any():
        yield (
            "Your labels correct the judge over all questions together. The loss bound includes their error, but a "
            "bias on one kind of question can still mislead the routes."
        )
    if has_preferences(inputs):
        yield "With preference questions, the policy has two routes, and its loss is in net preferences."
    if inputs.balanced_blocks is not None:
        question_count = format_count(len(outcomes.weight), "question")
        yield f"Only the {question_count} before a category first stopped are used, since they have the set's mix."
    if inputs.is_sequential:
        yield (
            "This run is unfinished, stopped early or was extended, and the bounds do not allow for that. "
            "Verify the policy on new questions."
        )
    if (cut_off_share := outcomes.compute_mean(outcomes.cut_off_rates[:, -1])) > MAX_CUT_OFF_SHARE:
        yield (
            f"{format_percent(cut_off_share)} of the replies of {quote_name(outcomes.names[-1])} were cut off and "
            "count as wrong. With a higher token cap, the policy would lose more than predicted."
        )


def _warn_about_requests(all_metadata: Sequence[ConfigurationMetadata]) -> Iterator[str]:
    if not all_metadata:
        yield (
            "These replies were imported, so their model, template and thinking fields are unknown. The policy sets "
            "llama-server's enable_thinking template argument. Check that it switches your model."
        )
    elif len({tuple(map(metadata.request.get, Sampling.model_fields)) for metadata in all_metadata}) > 1:
        yield (
            "The modes were measured with different sampling, and the policy sets only thinking fields. "
            "Set each route's sampling yourself, or fit on a run with one temperature."
        )
