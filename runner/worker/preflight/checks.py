"""Fetch models, check templates and render each configuration's prompt before generation starts."""

from dataclasses import dataclass
from itertools import combinations
from operator import attrgetter

from thinkworth.runner.errors import ServerUnavailableError, UserError
from thinkworth.runner.findings import Finding, filter_faults
from thinkworth.runner.llama.client.api_keys import KeysByOrigin, create_server
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.llama.models.resolver import fetch_model, format_model_label, hash_files, list_shards
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.questions.question import Message, Question
from thinkworth.runner.runs.attached_server import AttachedServer, inspect_server
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.spec import Configuration, TemplateChoice
from thinkworth.runner.templates.checks.configuration import check_configuration, render_server_prompts
from thinkworth.runner.templates.checks.report import evaluate_template
from thinkworth.runner.templates.loader import get_model_template
from thinkworth.runner.templates.probes import Body
from thinkworth.runner.templates.rendering.sandbox import reuse_sandboxes
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.transforms import map_messages
from thinkworth.runner.worker.jobs.job import Arm, build_body
from thinkworth.runner.worker.preflight import request_fields
from thinkworth.runner.worker.preflight.request_summary import summarize_requests

MAX_SHAPES = 20
_get_server_key = attrgetter("model", "servers", "flags", "template", "budget_message")


@dataclass(frozen=True)
class ConfigurationGroup:
    """Configurations that share a model and a template, and therefore a server."""

    arms: list[Arm]
    attached: list[AttachedServer]  # empty for a managed server


def prepare_groups(
    assignment: Assignment, progress: ProgressCallback, *, is_attached: bool | None = None
) -> list[ConfigurationGroup]:
    """Prepare every group or, if `is_attached` is not None, only those with or without an attached server."""
    members: dict[object, dict[int, Configuration]] = {}
    for position, configuration in enumerate(assignment.spec.configurations):
        if is_attached in (None, bool(configuration.server)):
            members.setdefault(_get_server_key(configuration), {})[position] = configuration
    samples = _sample_conversation_shapes(assignment.questions)
    groups = [_prepare_group(configurations, samples, assignment, progress) for configurations in members.values()]
    for arm in (arm for group in groups for arm in group.arms if arm.configuration.replicas):
        if (finding := _create_pool_finding(len(arm.configuration.servers))) not in arm.metadata.findings:
            arm.metadata.findings.append(finding)
    return groups


def _create_pool_finding(pool_size: int) -> Finding:
    return Finding(
        code="spread",
        severity="note",
        message=f"The questions are shared among {pool_size} servers "
        "that agree on model, build, template and defaults.",
        consequence="A flag that a server on another host does not show would go unnoticed.",
        fix="To compare the servers instead, leave out --pool or give each its own [[configuration]].",
    )


@reuse_sandboxes()
def _prepare_group(
    members: dict[int, Configuration], samples: list[Question], assignment: Assignment, progress: ProgressCallback
) -> ConfigurationGroup:
    first_member = next(iter(members.values()))
    assert first_member.model and first_member.template, "checked when the run was submitted"
    pool = _reconnect_servers(first_member, assignment.server_keys)
    server = next(iter(pool), None)
    # A resumed run reuses the request fields from its first probe.
    is_resumed = bool(assignment.answered) and members.keys() <= assignment.setups.keys()
    if server and server.properties.kind != "llama-server":
        by_position = assignment.setups if is_resumed else request_fields.negotiate_metadata(members, server, progress)
        arms = [Arm(position, members[position], by_position[position].model_copy(deep=True)) for position in members]
        for arm in arms:
            summarize_requests(arm, assignment.questions)
        return ConfigurationGroup(arms, pool)
    files = [] if server else list_shards(fetch_model(first_member.model, progress))
    progress("Checking the model and its templates", None)
    gguf_metadata = server.gguf_metadata if server else read_metadata(files[0])
    model_hash = server.model_hash if server else hash_files(*files)
    model_label = format_model_label(first_member.model, files[0]) if files else None
    reference = get_model_template(gguf_metadata) if gguf_metadata else None
    template = _resolve_template(first_member.template, reference, server).bind_model_tokens(reference)
    report = evaluate_template(template, against=reference)

    arms, renderings = [], []
    for position, configuration in members.items():
        sampling = request_fields.choose_sampling(configuration, gguf_metadata, server)
        request = request_fields.build_request(configuration, sampling.sampling, report)
        bodies: list[Body] = [_build_sample(question, configuration, {}) for question in samples]
        requests = [_build_sample(question, configuration, request) for question in samples]
        renderings.append(prompts := render_server_prompts(template, requests))
        mode = configuration.thinking or ""
        findings = check_configuration(template, mode=mode, conversations=bodies, against=reference)
        metadata = ConfigurationMetadata(
            model_hash=model_hash,
            model_label=model_label,
            template_text=template.text,
            template_hash=template.hash,
            own_template_text=reference.text if reference else None,
            request=request,
            sampling_source=sampling.source,
            prompt=prompts[0],
            findings=[finding for finding in findings if _is_relevant(finding, samples)],
        )
        arms.append(Arm(position, configuration, metadata))
        summarize_requests(arms[-1], assignment.questions)
    _link_duplicates(arms, renderings)
    # A faulty or unswitchable template gets findings but no probe, since the run's purpose may be to measure it.
    if server and report.thinking == "switchable" and not is_resumed:
        valid_arms = [arm for arm in arms if not filter_faults(arm.metadata.findings)]
        request_fields.verify_attached_switch(valid_arms, server, progress)
    return ConfigurationGroup(arms, pool)


def _build_sample(question: Question, configuration: Configuration, fields: Body) -> Body:
    """Build a request for local rendering. llama-server renders a developer message as a system message."""
    body = build_body(question, configuration, fields)
    return map_messages(body, lambda turn: turn | {"role": "system"} if turn["role"] == "developer" else turn)


def _resolve_template(choice: TemplateChoice, reference: Template | None, server: AttachedServer | None) -> Template:
    """Return the template that the server will use. `reference` is the model's own, if its file is local."""
    if reference and (choice.text is None or (server and server.uses_template(reference.text))):
        template = reference
    else:
        text = server.properties.chat_template if server else choice.text
        template = Template(name=choice.name, source=choice.source, text=text or "")
    if server is None:
        return template
    tokens = {"bos_token": server.properties.bos_token, "eos_token": server.properties.eos_token}
    template = template.model_copy(update=tokens)
    return template if reference else template.model_copy(update={"vocabulary": server.fetch_vocabulary(template)})


def _reconnect_servers(configuration: Configuration, api_keys: KeysByOrigin) -> list[AttachedServer]:
    """Return the reachable servers of `configuration`. Raise if there are none, or if one has changed."""
    assert configuration.template
    pool: list[AttachedServer] = []
    for url in configuration.servers:
        try:
            server = inspect_server(create_server(url, api_keys))
        except ServerUnavailableError:
            if pool or url != configuration.servers[-1]:
                continue
            raise
        is_unchanged = server.model == configuration.model and server.uses_template(configuration.template.text)
        if not is_unchanged or not all(map(server.matches_traits, pool)):
            raise UserError(
                f"The server at {url} no longer has the model, template and settings that this run began with "
                f"({configuration.model}, {configuration.template.name}). Restore them, or start a new run."
            )
        pool.append(server)
    return pool


def _list_other_turns(question: Question) -> list[Message]:
    return [*question.history, *question.trailing_turns]


def _is_relevant(finding: Finding, samples: list[Question]) -> bool:
    """Return False for a finding about a conversation shape that the run never sends."""
    earlier_turns = [turn for question in samples for turn in _list_other_turns(question)]
    if finding.code in ("tool-arguments-double-encoded", "tool-loop-reasoning-dropped"):
        return any(turn.get("tool_calls") for turn in earlier_turns)
    if finding.code == "stale-reasoning-kept":
        return bool(earlier_turns)
    return finding.severity == "fault" or finding.code not in ("render-error", "message-dropped")


def _sample_conversation_shapes(questions: list[Question]) -> list[Question]:
    """Select one question per structure of turns and tools, then one per system prompt, up to MAX_SHAPES."""
    shape_samples: dict[object, Question] = {}
    system_samples: dict[object, Question] = {}
    for question in questions:
        turns = tuple((turn.get("role"), len(turn.get("tool_calls") or ())) for turn in _list_other_turns(question))
        # Templates differ in how they escape non-ASCII text inside JSON.
        is_ascii = str(question.tools).isascii(), str(_list_other_turns(question)).isascii()
        shape = bool(question.system), turns, bool(question.tools), bool(question.trailing_turns), is_ascii
        if shape_samples.setdefault(shape, question).system != question.system:
            system_samples.setdefault((shape, question.system), question)
    return [*shape_samples.values(), *system_samples.values()][:MAX_SHAPES]


def _link_duplicates(arms: list[Arm], prompts: list[list[str]]) -> None:
    """Set `duplicate_of` on arms whose prompts and sampling equal an earlier arm's, so that their jobs run once."""
    requests = [
        (arm_prompts, arm.configuration.prompt_options, arm.metadata.request | {"chat_template_kwargs": None})
        for arm, arm_prompts in zip(arms, prompts, strict=True)
    ]
    for first_index, index in combinations(range(len(arms)), 2):
        if requests[first_index] == requests[index] and all(prompts[first_index]) and arms[index].duplicate_of is None:
            arms[index].duplicate_of = arms[first_index].position
            finding = Finding(
                code="identical-requests",
                severity="note",
                message=f'The model gets the same prompt and sampling as in "{arms[first_index].configuration.name}".',
                consequence="The two share their replies, or with --solo differ only by chance.",
                fix="Drop one of them, or use a template that tells them apart.",
            )
            arms[index].metadata.findings.append(finding)
