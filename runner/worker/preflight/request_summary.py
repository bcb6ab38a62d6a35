"""Record what a configuration sends: its prompt options, an example request and their findings."""

from collections import Counter
from collections.abc import Sequence

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.dialects import get_max_tokens
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.questions.prompt import SYSTEM_ROLES, create_placeholder
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.worker.jobs import verbatim
from thinkworth.runner.worker.jobs.job import Arm, build_body
from thinkworth.runner.worker.preflight.policy_findings import check_policy
from thinkworth.runner.worker.preflight.request_findings import check_logged_requests, find_layout_omissions

# Logged fields that identify a user or quote a reply. Reports contain neither.
_PRIVATE_FIELDS = {"user", "metadata", "safety_identifier", "prompt_cache_key", "prediction"}
_SYSTEM_PLACEHOLDER = "YOUR SYSTEM PROMPT"


def summarize_requests(arm: Arm, questions: Sequence[Question]) -> None:
    """Complete the metadata of `arm`. It is idempotent, since a resumed run may reuse stored metadata."""
    configuration, metadata = arm.configuration, arm.metadata
    requests = list(filter(None, map(configuration.get_logged_request, questions)))
    if len(requests) == len(questions):  # no request has the configuration's sampling
        limit_fields = {name: value for name, value in metadata.request.items() if get_max_tokens({name: value})}
        metadata.request = verbatim.add_switch(limit_fields, metadata.request)
        metadata.sampling_source = "each logged request, then the server's defaults"
    metadata.prompt_options = configuration.prompt_options
    system_counts = Counter(question.system for question in questions)
    [(system, use_count)] = system_counts.most_common(1)
    example = next(question for question in questions if question.system == system)
    if system and use_count == 1 < len(questions):  # the prompt is part of one question, which may never be asked
        example = _replace_system_prompt(example)
    metadata.example_request = _build_example(example, configuration, metadata.request)
    metadata.system_prompt_count = len(system_counts)
    findings = [
        *find_layout_omissions(questions, configuration),
        *check_policy(arm, questions),
        *check_logged_requests(requests, configuration.thinking or ""),
    ]
    metadata.findings += [finding for finding in findings if finding not in metadata.findings]


def _replace_system_prompt(question: Question) -> Question:
    request = question.request and question.request | {"messages": [{"role": "system", "content": _SYSTEM_PLACEHOLDER}]}
    return question.model_copy(update={"system": _SYSTEM_PLACEHOLDER, "request": request})


def _build_example(question: Question, configuration: Configuration, fields: RequestBody) -> RequestBody:
    """Build the request of `question`, with placeholders for everything in its messages but the system prompt."""
    placeholder = create_placeholder(question)
    if request := configuration.get_logged_request(question):
        messages = [message for message in request["messages"] if message.get("role") in SYSTEM_ROLES]
        messages.append({"role": "user", "content": placeholder.question})
        public_fields = {name: value for name, value in request.items() if name not in _PRIVATE_FIELDS}
        placeholder = placeholder.model_copy(update={"request": public_fields | {"messages": messages}})
    try:
        return build_body(placeholder, configuration, fields)
    except UserError:  # the layout computes with a value that the placeholder replaces
        return build_body(placeholder, configuration, fields, configuration.layout)
