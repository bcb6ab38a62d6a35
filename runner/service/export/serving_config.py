"""The command and request that serve a configuration: flags that affect output, without the batching flags."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from thinkworth.runner.llama.server.flags import get_flag_value
from thinkworth.runner.llama.server.launcher import TEMPLATE_FILE, LaunchConfig
from thinkworth.runner.llama.server.sizing import MIN_CONTEXT, SlotConfig
from thinkworth.runner.questions.prompt import build_messages, create_placeholder
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.settings import OWN_TEMPLATE
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.service.path_redaction import get_file_name
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.verdict.load import LoadResult

PLACEHOLDER = create_placeholder(Question(id="", question="", answers=()))


@dataclass(frozen=True)
class ServingConfig:
    name: str
    command: str  # empty for a server other than llama-server
    slot_count: int  # the command's --parallel
    request: str  # the request body as JSON
    request_note: str  # how the measured requests differ from `request`
    files: dict[str, str]  # contents of the files that the command reads besides the model, by name
    metadata: ConfigurationMetadata


def build_serving_configs(report: Report) -> list[ServingConfig]:
    """Build the configs for the chosen and the recommended configuration, except for imported replies."""
    names = dict.fromkeys(filter(None, [report.decision and report.decision.configuration, report.recommended]))
    configurations = {configuration.name: configuration for configuration in report.spec.configurations}
    loads = {result.name: result.load for result in report.configurations}
    return [
        _build_serving_config(configurations[name], report.setups[name], _count_slots(loads.get(name)))
        for name in names
        if name in report.setups
    ]


def _count_slots(load: LoadResult | None) -> int:
    """Return the slots that the load test used. With fewer, users would queue and exceed the reported p95."""
    return min(load.users, load.slots or load.users) if load else 1


def format_request(configuration: Configuration, metadata: ConfigurationMetadata) -> str:
    """Return a measured request as JSON, with placeholders for the question. Older runs stored no example."""
    default_body = {"messages": build_messages(PLACEHOLDER, configuration.system)} | metadata.request
    return json.dumps(metadata.example_request or default_body, ensure_ascii=False, indent=2)


def _describe_request(configuration: Configuration, metadata: ConfigurationMetadata) -> str:
    if metadata.example_request is None:
        return (
            "A question's own system prompt, earlier turns, tools and passage were also sent. The final-answer line "
            "was in the question's language, and questions that ask for JSON or a tool call had none."
        )
    sentences = ["This is a measured request, with placeholders for the question and without any other turns."]
    if configuration.policy:
        sentences.append("Do not send these thinking fields: apply the routing policy, which sets them per request.")
    if configuration.verbatim:
        sentences.append("Each logged request kept its own sampling, limits, tools and response format.")
    else:
        sentences.append("Each request also had a seed, and any final-answer line depends on the question's type.")
    if metadata.system_prompt_count > 1:
        sentences.append(f"The questions have {metadata.system_prompt_count:,} different system prompts.")
    return " ".join(sentences)


def _build_serving_config(
    configuration: Configuration, metadata: ConfigurationMetadata, slot_count: int
) -> ServingConfig:
    is_model_template = configuration.template is not None and configuration.template.name == OWN_TEMPLATE
    is_model_template = is_model_template and metadata.own_template_text == metadata.template_text
    # For an external server, only the model's name is known.
    model = get_flag_value(metadata.command, "--model") or f"{(configuration.model or '').removesuffix('.gguf')}.gguf"
    launch = LaunchConfig(
        binary=Path("llama-server"),
        model_file=Path(get_file_name(model)),
        template=None if is_model_template else metadata.template_text,
        budget_message=None if configuration.budget is None else configuration.budget_message,
        slot_config=SlotConfig(slot_count, metadata.context or MIN_CONTEXT + (configuration.max_tokens or 0)),
        flags=configuration.flags,
    )
    command = [str(launch.binary), "--model", str(launch.model_file), *launch.output_flags]
    if launch.budget_message:
        command += ["--reasoning-budget-message", launch.budget_message]
    command += ["--parallel", str(slot_count), "--ctx-size", str(slot_count * launch.slot_config.context)]
    if flash_attention := get_flag_value(metadata.command, "--flash-attn"):  # it affects the measured latencies
        command[3:3] = ["--flash-attn", flash_attention]  # the operator's flags follow, and take precedence
    return ServingConfig(
        name=configuration.name,
        command=shlex.join(command) if metadata.template_text else "",
        slot_count=slot_count,
        request=format_request(configuration, metadata),
        request_note=_describe_request(configuration, metadata),
        files={} if not launch.template else {TEMPLATE_FILE: launch.template},
        metadata=metadata,
    )
