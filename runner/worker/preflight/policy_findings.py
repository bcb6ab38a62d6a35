"""Findings on a policy that a run measures: another model or template, or questions that it was fitted on."""

from collections.abc import Iterator, Sequence

from thinkworth.runner.findings import Finding
from thinkworth.runner.formatting import format_percent
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.policy.features import hash_text
from thinkworth.runner.policy.router import Policy, parse_policy
from thinkworth.runner.policy.schema import MAX_QUESTION_HASHES
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.layouts import build_requests
from thinkworth.runner.worker.jobs.job import Arm

MAX_FITTED_SHARE = 0.1  # a larger share of fitted questions is a fault


def check_policy(arm: Arm, questions: Sequence[Question]) -> Iterator[Finding]:
    if arm.configuration.policy is None:
        return
    policy = parse_policy(arm.configuration.policy)
    yield from _check_origin(policy, arm)
    fitted_hashes = set(policy.document["question_hashes"])
    hashes = [hash_text(policy.extractor.get_user_text(body)) for body in build_requests(questions, arm.configuration)]
    if len(fitted_hashes) >= MAX_QUESTION_HASHES:  # only hashes in the stored range can be compared
        max_hash = max(fitted_hashes)
        hashes = [value for value in hashes if value <= max_hash]
    if share := sum(value in fitted_hashes for value in hashes) / max(len(hashes), 1):
        yield Finding(
            code="policy-fitted-questions",
            severity="fault" if share > MAX_FITTED_SHARE else "note",
            message=f"The policy was fitted on {format_percent(share)} of these questions.",
            consequence="It routes them better than it would route new ones, so its results are too good.",
            fix="Verify it on questions that were not in its run.",
        )


def _check_origin(policy: Policy, arm: Arm) -> Iterator[Finding]:
    origin, metadata, model = policy.measured_on, arm.metadata, get_short_name(arm.configuration.model or "")
    differences = []
    if origin.get("model_hash") and metadata.model_hash:
        has_other_model = origin["model_hash"] != metadata.model_hash
    else:
        has_other_model = origin.get("model") not in (None, model)
    if has_other_model:
        differences.append(f"another model file ({origin.get('model')})")
    if metadata.template_text and origin.get("template_hash") not in (None, metadata.template_hash):
        differences.append("another template")
    if differences:
        yield Finding(
            code="policy-mismatch",
            severity="note",
            message=f"The policy was measured on {' and '.join(differences)}.",
            consequence="Its predicted saving and loss do not apply here, and its thinking fields may be ignored.",
            fix="Fit a policy on a run of this model and template.",
        )
