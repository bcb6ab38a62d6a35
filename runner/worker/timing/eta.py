"""Estimate a run's duration before it starts, and its remaining time while it runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from time import monotonic
from typing import NamedTuple

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.metadata import LatencyProfile
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.worker.branching.branch_answers import get_elapsed_ms

# Reply lengths assumed for a model with no previous run.
DEFAULT_ANSWER_TOKENS, DEFAULT_THINKING_TOKENS = 60, 700
BYTES_PER_TOKEN = 4
FRAMING_TOKENS = 30  # the answer instruction and the template's closing markers
BATCHED_TOKEN_COST = 1.4  # cost of a generated token in a full batch, in prompt tokens
PRIOR_WEIGHT = 8  # the prior's weight in answers; offsets the bias from short replies finishing first
_MODE_FIELDS = {"name", "thinking", "sweep", "stage"}


class ServerSpeed(NamedTuple):
    pace: LatencyProfile
    slots: int


class TokenLoad(NamedTuple):
    """Mean prompt and generated tokens per answer."""

    evaluated: float
    generated: float

    def estimate_seconds(self, profile: LatencyProfile, slot_count: int) -> float:
        """Estimate machine time per answer. Slots share one pass over the weights, and each adds compute."""
        token_ms = min(profile.token_ms, profile.token_ms / slot_count + BATCHED_TOKEN_COST * profile.prompt_token_ms)
        token_ms += profile.slowdown_ms * self.generated / 2
        return (self.evaluated * profile.prompt_token_ms + self.generated * token_ms) / 1000


def estimate_loads(
    spec: RunSpec, questions: Sequence[Question], reply_tokens: Mapping[int, float]
) -> dict[int, TokenLoad]:
    """Return loads by configuration position. Unless `spec.solo`, a passage is evaluated once for all its questions."""
    contexts = [question.context for question in questions]
    context_bytes = sum(len(context.encode()) for context in (contexts if spec.solo else set(contexts)))
    question_bytes = sum(len(question.question.encode()) for question in questions)
    repeats = 1 if spec.solo else spec.repeats
    prompt_tokens = (context_bytes / repeats + question_bytes) / len(questions) / BYTES_PER_TOKEN + FRAMING_TOKENS
    loads = {
        position: TokenLoad(prompt_tokens, _estimate_reply_tokens(configuration, reply_tokens.get(position)))
        for position, configuration in enumerate(spec.configurations)
    }
    if not any(question.tools or question.response_format for question in questions):
        for position in list_branched_positions(spec):
            configuration, generated = spec.configurations[position], loads[position].generated
            answer_tokens = max(generated - (configuration.budget or 0), min(generated, DEFAULT_ANSWER_TOKENS))
            loads[position] = TokenLoad(len(configuration.budget_message.encode()) / BYTES_PER_TOKEN, answer_tokens)
    return loads


def list_branched_positions(spec: RunSpec) -> list[int]:
    """Return the positions of the budgets that a managed server is expected to branch from a longer reply."""

    def is_trace(candidate: Configuration, configuration: Configuration) -> bool:
        is_longer = candidate.thinking == "on" or (candidate.budget or 0) > (configuration.budget or 0)
        return is_longer and candidate.model_dump(exclude=_MODE_FIELDS) == configuration.model_dump(
            exclude=_MODE_FIELDS
        )

    return [
        position
        for position, configuration in enumerate(() if spec.solo else spec.configurations)
        if configuration.budget is not None and not configuration.server and not configuration.response_format
        if any(is_trace(candidate, configuration) for candidate in spec.configurations)
    ]


def _estimate_reply_tokens(configuration: Configuration, previous_mean: float | None) -> float:
    budget = 0 if configuration.thinking == "off" else configuration.budget
    thinking_tokens = DEFAULT_THINKING_TOKENS if budget is None else min(DEFAULT_THINKING_TOKENS, budget)
    return min(previous_mean or DEFAULT_ANSWER_TOKENS + thinking_tokens, configuration.max_tokens or 0)


class EtaEstimator:
    """A remaining-time estimate that uses the latency profile as a prior and updates with each answer."""

    def __init__(self, assignment: Assignment) -> None:
        self.loads = estimate_loads(assignment.spec, assignment.questions, assignment.reply_tokens)
        self._unanswered = Counter(dict.fromkeys(self.loads, len(assignment.plan) * assignment.spec.repeats))
        self._unanswered.subtract(position for position, _, _ in assignment.answered)
        self._priors: dict[int, float] = {}
        self._answered: Counter[int] = Counter()
        self._elapsed: defaultdict[int, float] = defaultdict(float)
        self._server_count, self._in_flight, self._last_tick = 1, 0.0, monotonic()

    def start_group(self, profile: LatencyProfile | None, slot_count: int, server_count: int) -> None:
        if profile:
            self._priors = {
                position: load.estimate_seconds(profile, slot_count) for position, load in self.loads.items()
            }
        self._server_count, self._in_flight, self._last_tick = max(server_count, 1), 0.0, monotonic()

    def record_answer(self, answer: AnswerRecord) -> None:
        self._unanswered[answer.configuration] -= 1
        if answer.reused_from is None and (elapsed_ms := get_elapsed_ms(answer)) is not None:
            self._answered[answer.configuration] += 1
            self._elapsed[answer.configuration] += elapsed_ms / 1000
            self._in_flight -= elapsed_ms / 1000

    def estimate_seconds_left(self) -> float | None:
        self._in_flight += ((now := monotonic()) - self._last_tick) * self._server_count
        self._last_tick = now
        if not self._priors and not self._answered:
            return None
        total_seconds = sum(
            job_count * self._estimate_cost(position) for position, job_count in self._unanswered.items()
        )
        # Subtract time spent on in-flight replies, with a floor in case they are longer than predicted.
        return max(total_seconds - self._in_flight, total_seconds / 4) / self._server_count

    def _estimate_cost(self, position: int) -> float:
        prior = self._priors.get(position) or sum(self._elapsed.values()) / max(self._answered.total(), 1)
        return (prior * PRIOR_WEIGHT + self._elapsed[position]) / (PRIOR_WEIGHT + self._answered[position])
