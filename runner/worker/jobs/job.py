"""A job (one request), and the order in which jobs are sent."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from thinkworth.db.tables import AnswerId, AnswerRecord, PlanEntry
from thinkworth.runner.llama.client.dialects import CLIENT_LIMIT_FIELD, get_max_tokens
from thinkworth.runner.policy.router import parse_policy
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.layouts import render_user_turns
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.plan import derive_request_seed
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.worker.jobs import verbatim
from thinkworth.runner.worker.jobs.thinking_format import ThinkingFormat


@dataclass
class Arm:
    """A configuration with its position and metadata in a run."""

    position: int
    configuration: Configuration
    metadata: ConfigurationMetadata
    duplicate_of: int | None = None  # position of an earlier arm with the same sample requests


@dataclass(eq=False, slots=True)
class Job:
    run_id: int
    arm: Arm
    entry: PlanEntry
    question: Question
    repeat: int
    seed: int
    # The rendered layout, split at `question.context` so that jobs share the passage. None renders it on each use.
    turn_parts: Sequence[str] | None = None
    # A leader provides the trace from which its followers, the same request with smaller budgets, are branched.
    leader_id: AnswerId | None = None  # set on a follower
    thinking_format: ThinkingFormat | None = None  # set on a leader
    stored_trace: AnswerRecord | None = None  # set on a leader that is itself branched, from an earlier answer

    @property
    def answer_id(self) -> AnswerId:
        return AnswerId(self.arm.position, self.entry.question, self.repeat)

    @property
    def body(self) -> dict[str, Any]:
        question, configuration = self.question, self.arm.configuration
        user_turn = None if self.turn_parts is None else question.context.join(self.turn_parts)
        body = build_body(question, configuration, self.arm.metadata.request, user_turn)
        body = parse_policy(configuration.policy).apply(body) if configuration.policy else body
        if not configuration.get_logged_request(question):
            return body | {"seed": self.seed}
        return body if get_max_tokens(body) else body | {CLIENT_LIMIT_FIELD: configuration.max_tokens}

    @property
    def response_format(self) -> dict[str, Any] | None:
        return self.arm.configuration.get_response_format(self.question)

    @property
    def max_tokens(self) -> int:
        return get_token_limit(self.question, self.arm.configuration)

    @property
    def sent_seed(self) -> int | None:
        """The seed in the request. A logged request may have none, or one that is not a 64-bit integer."""
        seed = (self.arm.configuration.get_logged_request(self.question) or {"seed": self.seed}).get("seed")
        return seed if isinstance(seed, int) and abs(seed) < 2**63 else None

    @property
    def prompt_chars(self) -> int:
        """The approximate prompt length."""
        other_parts = *self.question.history, *self.question.trailing_turns, *self.question.tools
        history_chars = sum(len(str(part)) for part in other_parts)
        return len(self.question.context) + len(self.question.question) + history_chars


def get_token_limit(question: Question, configuration: Configuration) -> int:
    return get_max_tokens(configuration.get_logged_request(question) or {}) or configuration.max_tokens or 0


def build_body(
    question: Question, configuration: Configuration, fields: dict[str, Any], user_turn: str | None = None
) -> dict[str, Any]:
    """Build the request with the configuration's `fields`, of which a logged request takes only the switch."""
    if request := configuration.get_logged_request(question):
        return verbatim.add_switch(verbatim.prepare_request(request, configuration.thinking or ""), fields)
    if user_turn is None:
        [user_turn] = render_user_turns([question], configuration)
    options = {"tools": list(question.tools), "response_format": configuration.get_response_format(question)}
    messages = build_messages(question, configuration.system, user_turn)
    return {"messages": messages} | {name: value for name, value in options.items() if value} | fields


def _render_layouts(questions: Sequence[Question], arms: Iterable[Arm]) -> dict[int, list[list[str]]]:
    """Return the `turn_parts` of every question by arm position, for the arms that have a layout."""
    parts_by_options: dict[str, list[list[str]]] = {}
    parts_by_position = {}
    for arm in (arm for arm in arms if arm.configuration.layout):
        if (key := repr(arm.configuration.prompt_options)) not in parts_by_options:
            pairs = zip(questions, render_user_turns(questions, arm.configuration), strict=True)
            parts_by_options[key] = [turn.split(entry.context) if entry.context else [turn] for entry, turn in pairs]
        parts_by_position[arm.position] = parts_by_options[key]
    return parts_by_position


def create_jobs(assignment: Assignment, arms: Sequence[Arm], answered_ids: Collection[AnswerId]) -> list[Job]:
    """Create the unanswered jobs. Within a block, long replies start first to maximize slot utilization."""
    run_id, spec = assignment.run_id, assignment.spec
    layouts = _render_layouts(assignment.questions, arms)
    jobs = [
        Job(run_id, arm, entry, question, repeat, derive_request_seed(spec.seed, question.id, repeat), turn_parts)
        for arm in arms
        for entry in assignment.plan
        for question in [assignment.questions[entry.question]]
        for turn_parts in [layouts[arm.position][entry.question] if arm.position in layouts else None]
        for repeat in range(spec.repeats)
        if (arm.position, entry.question, repeat) not in answered_ids
    ]
    return sorted(jobs, key=_get_sort_key)


def _get_sort_key(job: Job) -> tuple[float, ...]:
    """Sort a passage's jobs adjacently, longest prompt first, so that prompt evaluation causes no slot gaps."""
    passage = job.entry.passage if (context := job.question.context) else 0
    return job.entry.block, get_length_rank(job), -len(context), passage, -len(job.question.question)


def get_length_rank(job: Job) -> float:
    configuration = job.arm.configuration
    if configuration.thinking == "off":
        return 1
    return -float("inf") if configuration.budget is None else -configuration.budget
