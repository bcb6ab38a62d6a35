"""Duration estimates for a run, based on earlier local runs of its models."""

import math
from typing import NamedTuple

from pydantic import BaseModel

from thinkworth.db import runs
from thinkworth.db.store import Store
from thinkworth.runner import formatting
from thinkworth.runner.llama.server.sizing import MAX_SLOTS
from thinkworth.runner.runs.budgets import append_nominal_budgets
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.runs.lifecycle import RunService, count_planned_answers
from thinkworth.runner.worker.load.planning import estimate_load_seconds
from thinkworth.runner.worker.timing.eta import ServerSpeed, TokenLoad, estimate_loads

MAX_HISTORY_LENGTH = 32
MIN_ANSWERS = 4


class EstimateRequest(BaseModel):
    spec: RunSpec
    speeds: dict[int, ServerSpeed] = {}  # newly measured speeds, by configuration position


class Estimate(BaseModel):
    answers: int
    seconds: float | None  # duration on one server; None until the model has been timed
    summary: str


class _HistoryEntry(NamedTuple):
    configuration: Configuration
    speed: ServerSpeed | None  # None unless the latency profile is reliable
    answer_count: int
    load: TokenLoad
    seconds: float | None  # machine time per answer


class EstimateService:
    def __init__(self, store: Store, run_service: RunService) -> None:
        self._store, self._runs = store, run_service

    @operation("POST", "/estimates", "viewer")
    def estimate_duration(self, request: EstimateRequest) -> Estimate:
        """Estimate a run's answer count and duration without starting it."""
        spec, questions = append_nominal_budgets(request.spec), self._runs.load_questions(request.spec)
        speeds = {
            entry.speed_key: request.speeds[index]
            for index, entry in enumerate(spec.configurations)
            if index in request.speeds
        }
        histories, answer_count = _load_histories(self._store, spec), count_planned_answers(spec, len(questions))
        mean_tokens = _find_reply_tokens(spec, histories)
        seconds = load_seconds = 0.0
        cold_loads = estimate_loads(spec.model_copy(update={"solo": True}), questions, mean_tokens)
        for position, load in estimate_loads(spec, questions, mean_tokens).items():
            history = histories[position]
            speed = speeds.get(spec.configurations[position].speed_key)
            speed = speed or next((entry.speed for entry in history if entry.speed), None)
            if speed is None:
                notice = "Its model has not been timed here yet, so the time appears a few seconds after it has loaded."
                return Estimate(answers=answer_count, seconds=None, summary=f"{answer_count:,} answers. {notice}")
            slots = 1 if spec.solo else min(spec.slots or speed.slots, answer_count)
            answer_seconds = load.estimate_seconds(speed.pace, slots) * _compute_correction_factor(history)
            seconds += answer_seconds * len(questions) * spec.repeats
            load_slots = min(spec.users or 1, spec.slots or max(speed.slots, MAX_SLOTS))
            cold_load = cold_loads[position]  # the load test caches no passage
            load_seconds += estimate_load_seconds(spec, cold_load.estimate_seconds(speed.pace, load_slots))
        seconds = min(seconds + load_seconds, spec.time_limit_s or math.inf)
        sentences = [
            f"{answer_count:,} answers, in about {formatting.format_duration(max(seconds, 1))} on one server.",
            "That goes by this model's earlier replies."
            if len(mean_tokens) == len(spec.configurations)
            else "That guesses how long the replies will be, and may be off by half or double.",
            f"It includes a load test with {formatting.format_count(spec.users, 'user')}." if spec.users else "",
            "It assumes five budgets for the sweep." if spec.pending_sweep_positions else "",
            "It ends sooner if it is settled early." if spec.has_stopping_rule else "",
            "" if spec.fresh or spec.solo else "Any answer that can be reused takes no time.",
        ]
        return Estimate(answers=answer_count, seconds=seconds, summary=" ".join(filter(None, sentences)))


def estimate_reply_tokens(store: Store, spec: RunSpec) -> dict[int, float]:
    """Return, by position, the mean reply length of the latest similar configuration with sufficient max_tokens."""
    return _find_reply_tokens(spec, _load_histories(store, spec))


def _find_reply_tokens(spec: RunSpec, histories: list[list[_HistoryEntry]]) -> dict[int, float]:
    mean_tokens = {}
    for position, configuration in enumerate(spec.configurations):
        for entry in histories[position]:
            old_config = entry.configuration
            is_similar = (old_config.mode, old_config.template) == (configuration.mode, configuration.template)
            is_similar &= old_config.prompt_options == configuration.prompt_options
            is_complete = (old_config.max_tokens or 0) >= min(configuration.max_tokens or 0, 1.5 * entry.load.generated)
            if is_similar and is_complete and entry.answer_count >= MIN_ANSWERS:
                mean_tokens[position] = entry.load.generated
                break
    return mean_tokens


def _load_histories(store: Store, spec: RunSpec) -> list[list[_HistoryEntry]]:
    """Load, for each configuration, the latest uses of its model on its server."""
    models = {configuration.model for configuration in spec.configurations}
    histories = {model: _load_model_history(store, model or "") for model in models}
    return [
        [entry for entry in histories[configuration.model] if entry.configuration.server == configuration.server]
        for configuration in spec.configurations
    ]


def _load_model_history(store: Store, model: str) -> list[_HistoryEntry]:
    return [
        _HistoryEntry(
            Configuration.model_validate_json(usage.configuration),
            _get_reliable_speed(ConfigurationMetadata.model_validate_json(usage.metadata)),
            usage.answer_count,
            TokenLoad(usage.evaluated_tokens, usage.generated_tokens),
            usage.seconds,
        )
        for usage in runs.get_recent_usage(store, model, MAX_HISTORY_LENGTH)
    ]


def _get_reliable_speed(metadata: ConfigurationMetadata) -> ServerSpeed | None:
    profile = metadata.pace
    return ServerSpeed(pace=profile, slots=metadata.slots or 1) if profile and profile.is_reliable else None


def _compute_correction_factor(history: list[_HistoryEntry]) -> float:
    """Return the ratio of actual to predicted duration over `history`."""
    actual_seconds = predicted_seconds = 0.0
    for entry in history:
        if (speed := entry.speed) and entry.seconds:
            actual_seconds += entry.answer_count * entry.seconds
            predicted_seconds += entry.answer_count * entry.load.estimate_seconds(speed.pace, speed.slots)
    return actual_seconds / predicted_seconds if predicted_seconds else 1
