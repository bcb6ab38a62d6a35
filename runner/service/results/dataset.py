"""The dataset for a run's analysis: stored metrics, single-user latencies and findings from the replies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from thinkworth.db.answers import ErrorSummary
from thinkworth.runner.findings import Finding
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.runs.metadata import ConfigurationMetadata, LatencyProfile
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.results.latency_findings import check_estimate, check_measurements
from thinkworth.runner.service.results.load_results import build_load_result
from thinkworth.runner.templates.checks.replies import check_replies
from thinkworth.runner.verdict.inputs import ConfigurationInfo, LatencyBasis

_TIMING_COLUMNS = ("total_ms", "machine_ms")


def build_dataset(
    spec: RunSpec,
    metadata_by_position: Mapping[int, ConfigurationMetadata],
    metrics: pd.DataFrame,
    errors: Sequence[ErrorSummary],
) -> tuple[list[ConfigurationInfo], pd.DataFrame]:
    latencies = np.full((len(metrics), 2), np.nan)
    if (is_other_machine := metrics["is_other_machine"]).any():  # never pool timings across hardware
        metrics = metrics.assign(**{name: metrics[name].mask(is_other_machine) for name in _TIMING_COLUMNS})
    infos, models = [], _get_model_names(spec)
    for position, configuration in enumerate(spec.configurations):
        metadata = metadata_by_position.get(position)
        mask = ((metrics["configuration"] == position) & (metrics["outcome"] != "error")).to_numpy()
        replies = metrics[mask]
        basis: LatencyBasis | None = None
        profile = metadata.pace if metadata else None
        latency_finding = check_measurements(replies) if spec.solo else check_estimate(profile)
        if spec.has_imported_replies:
            basis, latencies[mask, 0] = "imported", replies["total_ms"].to_numpy(float)
        elif spec.solo and not latency_finding:
            timings = replies[["total_ms", "first_answer_ms"]].mask(replies["is_other_machine"], axis=0)
            basis, latencies[mask] = "measured", timings.to_numpy(float)
        elif profile and not latency_finding:
            basis, latencies[mask] = "estimated", estimate_latencies(profile, replies)
        load, load_findings = build_load_result(spec.users, metadata, replies)
        checked_mode = None if configuration.policy else configuration.thinking  # a policy mixes modes
        findings = [
            *(metadata.findings if metadata else ()),
            *check_replies(
                replies,
                mode=checked_mode,
                max_tokens=configuration.shared_max_tokens,
            ),
            *([latency_finding] if latency_finding and metadata and len(replies) else []),
            *load_findings,
            *_check_context_overflow(replies, configuration, metadata),
            *_check_provenance(replies, metadata, metadata_by_position.values()),
            *(_build_error_finding(error, bool(metadata)) for error in errors if error.configuration == position),
        ]
        infos.append(
            ConfigurationInfo(
                name=configuration.name,
                model=configuration.model_label or models.get(configuration.model),
                template=configuration.template.name if configuration.template else None,
                thinking=configuration.mode,
                prompt=configuration.prompt,
                variant=configuration.variant,
                stage=configuration.stage,
                max_tokens=configuration.shared_max_tokens,
                wait_basis=basis,
                findings=tuple(findings),
                load=load,
            )
        )
    names = pd.Categorical.from_codes(metrics["configuration"].to_numpy(), pd.Index([info.name for info in infos]))
    return infos, metrics.assign(configuration=names, wait_ms=latencies[:, 0], first_answer_wait_ms=latencies[:, 1])


def estimate_latencies(profile: LatencyProfile, replies: pd.DataFrame) -> np.ndarray:
    """Estimate milliseconds to the end of each reply and to its first answer token, for one user and a cold cache."""
    prompt_tokens = replies["prompt_tokens"].to_numpy(float)

    def compute_latency(tokens: np.ndarray) -> np.ndarray:
        token_ms = profile.token_ms + profile.slowdown_ms * (prompt_tokens + tokens / 2 - profile.depth)
        prompt_ms = profile.overhead_ms + prompt_tokens * profile.prompt_token_ms
        return np.asarray(prompt_ms + tokens * np.maximum(token_ms, 0))

    has_answer = replies["first_answer_ms"].notna().to_numpy()
    thinking_tokens = np.where(has_answer, replies["thinking_tokens"].to_numpy(float), np.nan)
    decode_tokens = replies["completion_tokens"].to_numpy(float) - 1  # prefill yields the first token
    return np.column_stack([compute_latency(decode_tokens), compute_latency(thinking_tokens)])


def _get_model_names(spec: RunSpec) -> dict[str | None, str]:
    """Map each model to its short name, or to its full name if short names would collide."""
    full_names = {configuration.model for configuration in spec.configurations if configuration.model}
    is_unique = len(set(map(get_short_name, full_names))) == len(full_names)
    return {model: get_short_name(model) if is_unique else model for model in full_names}


def _check_context_overflow(
    replies: pd.DataFrame, configuration: Configuration, metadata: ConfigurationMetadata | None
) -> Iterator[Finding]:
    """Report replies truncated by a full context: their finish reason is "length" below `max_tokens`."""
    is_below_limit = replies["completion_tokens"].to_numpy(float) < (configuration.max_tokens or 0)
    if configuration.verbatim:  # each request has its own limit, so compare with the context size instead
        depths = (replies["prompt_tokens"] + replies["completion_tokens"]).to_numpy(float)
        is_below_limit = depths >= ((metadata and metadata.context) or np.inf) - 1
    if overflow_count := int(((replies["finish_reason"] == "length") & is_below_limit).sum()):
        count_text = f"{overflow_count} of {len(replies)} replies"
        yield Finding(
            code="context-full",
            severity="note",
            message=f"{count_text} were cut off by the server's context, before the token cap.",
            consequence="They count as cut off, and a higher cap will not help them.",
            fix="Give the server a larger context (--context), or shorten the questions.",
        )


def _check_provenance(
    replies: pd.DataFrame, metadata: ConfigurationMetadata | None, all_metadata: Iterable[ConfigurationMetadata]
) -> Iterator[Finding]:
    row_count = len(replies)
    if reused_count := int(replies["reused"].sum()):
        yield Finding(
            code="answers-reused",
            severity="note",
            message=f"{reused_count:,} of {row_count:,} answers were reused: the very same request had been answered.",
            fix="--fresh generates again what earlier runs stored.",
        )
    if branched_count := int(replies["is_branched"].sum()):
        yield Finding(
            code="answers-branched",
            severity="note",
            message=f"{branched_count:,} of {row_count:,} answers share their thinking, up to the budget, "
            "with a longer reply to the same question.",
            consequence="Their tokens and times are those of the whole reply, as if it had been generated alone.",
        )
    if metadata and (foreign_count := int(replies["is_other_machine"].sum())):
        yield Finding(
            code="unlike-machines",
            severity="note",
            message=f"{foreign_count:,} of {row_count:,} answers came from other hardware than {metadata.machine}.",
            consequence="They count for accuracy and tokens. Every time shown is for that hardware alone.",
        )
    elif metadata and len({peer.machine for peer in all_metadata} - {None}) > 1:
        yield Finding(
            code="unlike-machines",
            severity="note",
            message=f"Its times are for {metadata.machine}, and some other configuration's are not.",
            consequence="A difference in wait may come from the hardware. Compare tokens instead.",
        )


def _build_error_finding(error: ErrorSummary, can_resume: bool) -> Finding:
    error_count, message = error.error_count, error.message
    return Finding(
        code="server-errors",
        severity="note",
        message=f"{error_count} {'request' if error_count == 1 else 'requests'} got no reply. {message.rstrip('.')}.",
        consequence="They have no score. Intervals and verdicts allow for their being all right or all wrong.",
        fix="Retry them. If they fail again, remove the cause." if can_resume else "Produce those replies again.",
    )
