"""Record each answer of a run once: for upload, the time estimate, crash isolation, calibration and the load test."""

import math
from collections import defaultdict

from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.worker.result_uploader import ResultUploader
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog
from thinkworth.runner.worker.timing.eta import EtaEstimator


class AnswerRecorder:
    def __init__(self, assignment: Assignment, uploader: ResultUploader, crashes: CrashLog) -> None:
        self.answered, self.eta = set(map(AnswerId._make, assignment.answered)), EtaEstimator(assignment)
        self._configurations, self._uploader, self._crashes = assignment.spec.configurations, uploader, crashes
        self._end_depths: dict[int, list[int]] = defaultdict(list)  # final context lengths by position
        self.reply_lengths: dict[int, list[tuple[float, float]]] = defaultdict(list)  # rows for `build_curve`

    def list_started_positions(self) -> set[int]:
        return {answer_id.configuration for answer_id in self.answered}

    def record_answer(self, answer: AnswerRecord) -> None:
        self.answered.add(answer_id := AnswerId.from_answer(answer))
        self.eta.record_answer(answer)
        self._uploader.add_answer(answer)
        if answer.reused_from is None and answer.prompt_tokens and answer.completion_tokens:
            self._end_depths[answer.configuration].append(answer.prompt_tokens + answer.completion_tokens)
        if answer.completion_tokens and answer.outcome != "error":
            self.reply_lengths[answer.configuration].append((answer.completion_tokens, math.nan))
        self._crashes.record_answer(answer_id)

    def compute_reply_depth(self, configuration: Configuration) -> int:
        """Return the largest upper quartile of final context length, among configurations with the same speed key."""
        quartiles = (
            sorted(depths)[len(depths) * 3 // 4]
            for position, depths in self._end_depths.items()
            if self._configurations[position].speed_key == configuration.speed_key
        )
        return max(quartiles, default=0)
