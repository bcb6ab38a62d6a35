"""A run's access to the store. Answers and progress upload from a thread, so that they delay no stream timestamp."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Self

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.errors import StoreUnavailableError
from thinkworth.runner.retry import DEFAULT_DELAY_SECONDS, create_retrying
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.protocol import Activity, Assignment, Heartbeat, JudgeCase, JudgeUpdate, RunQueueClient
from thinkworth.runner.worker.live_replies import Stream, snapshot_replies
from thinkworth.runner.worker.step_tracker import StepTracker

HEARTBEAT_SECONDS = 0.5
MIN_UPLOAD_INTERVAL_SECONDS = 0.1  # answers within one interval share an upload
IDLE_TO_UPLOAD_RATIO = 9  # limits uploading to about 10% of the time
MAX_UPLOAD_SIZE = 5000
PAUSED_STEP = "Paused. {} The run will go on by itself"


class RunCancelled(BaseException):
    """A BaseException, so that a library's download retry loop does not catch it."""


class ResultUploader:
    def __init__(self, client: RunQueueClient, assignment: Assignment) -> None:
        self.stops, self.is_paused = assignment.stops, False  # `is_paused` while the store is unavailable
        self._client, self._run_id, self._attempt = client, assignment.run_id, assignment.attempt
        self._activity, self._pending = Activity(), deque[AnswerRecord]()
        self.steps, self._is_watched = StepTracker(), False
        self.list_streams: Callable[[], Iterable[Stream]] = list  # the upload thread calls it while a page is watching
        self._stop_reason: BaseException = RunCancelled()
        self._wakeup, self._closing, self._stopped = threading.Event(), threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_upload_loop, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._closing.set()
        self._wakeup.set()
        self._thread.join()
        while self._pending:
            self._retry_while_unavailable(self._upload_answers)

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def add_answer(self, answer: AnswerRecord) -> None:
        self._pending.append(answer)
        self._wakeup.set()

    def report_progress(
        self, step: str, fraction: float | None = None, seconds_left: float | None = None, detail: str = ""
    ) -> None:
        self._activity = Activity(step=step, done=fraction, seconds_left=seconds_left, detail=detail)
        self.sleep_unless_stopped(0)

    def sleep_unless_stopped(self, seconds: float) -> None:
        """Sleep for `seconds`. Raise as soon as the run is cancelled or uploading fails permanently."""
        if self._stopped.wait(seconds):
            raise self._stop_reason

    def save_metadata(self, updates: dict[int, ConfigurationMetadata]) -> None:
        self._retry_while_unavailable(self._client.save_metadata, self._run_id, self._attempt, updates)

    def list_matching_metadata(self, fingerprint: str) -> list[ConfigurationMetadata]:
        return self._retry_while_unavailable(self._client.list_matching_metadata, self._run_id, fingerprint)

    def find_cached_answers(self, fingerprint: str, hashes: list[str]) -> list[AnswerRecord]:
        return self._retry_while_unavailable(self._client.find_cached_answers, self._run_id, fingerprint, hashes)

    def list_judge_cases(self, judge_name: str) -> list[JudgeCase]:
        """Return the run's open cases, once all its answers are stored."""
        while self._pending:
            self.sleep_unless_stopped(MIN_UPLOAD_INTERVAL_SECONDS)
        return self._retry_while_unavailable(self._client.list_judge_cases, self._run_id, self._attempt, judge_name)

    def find_cached_verdicts(self, request_hashes: list[str]) -> dict[str, bool]:
        return self._retry_while_unavailable(self._client.find_cached_verdicts, request_hashes)

    def save_judgments(self, update: JudgeUpdate) -> None:
        self._retry_while_unavailable(self._client.save_judgments, self._run_id, self._attempt, update)

    def _retry_while_unavailable[T](self, function: Callable[..., T], *args: object) -> T:
        def get_delay(error: StoreUnavailableError, attempt: int) -> float:
            self.report_progress(PAUSED_STEP.format(error))
            return DEFAULT_DELAY_SECONDS

        return create_retrying("Store access", StoreUnavailableError, get_delay)(function, *args)

    def _run_upload_loop(self) -> None:
        def get_delay(error: StoreUnavailableError, attempt: int) -> float | None:
            return None if self._closing.is_set() else DEFAULT_DELAY_SECONDS

        retrying = create_retrying("Upload", StoreUnavailableError, get_delay, self._closing.wait)
        interval = MIN_UPLOAD_INTERVAL_SECONDS
        while not self._closing.wait(interval):
            self._wakeup.wait(0 if self._pending else HEARTBEAT_SECONDS)
            self._wakeup.clear()
            start_time = time.monotonic()
            try:
                with suppress(StoreUnavailableError):  # `__exit__` uploads the remaining answers
                    retrying(self._upload_answers)
            except Exception as error:
                self._stop_reason = error
                self._stopped.set()
                return
            interval = IDLE_TO_UPLOAD_RATIO * (time.monotonic() - start_time) * (len(self._pending) < MAX_UPLOAD_SIZE)
            interval = min(max(interval, MIN_UPLOAD_INTERVAL_SECONDS), HEARTBEAT_SECONDS)

    def _upload_answers(self) -> None:
        answers = list(islice(self._pending.copy(), MAX_UPLOAD_SIZE))
        try:
            self._send_heartbeat(self._activity, answers)
        except StoreUnavailableError as error:
            self.is_paused = True
            with suppress(StoreUnavailableError):  # a heartbeat without answers succeeds on a full disk
                self._send_heartbeat(Activity(step=PAUSED_STEP.format(error)), [])
            raise
        self.is_paused = False
        for _ in answers:
            self._pending.popleft()

    def _send_heartbeat(self, activity: Activity, answers: list[AnswerRecord]) -> None:
        activity = activity.model_copy(update={"steps": self.steps.list_steps()})
        replies = snapshot_replies(self.list_streams()) if self._is_watched else []
        heartbeat = Heartbeat.model_construct(activity=activity, answers=answers, replies=replies)
        response = self._client.send_heartbeat(self._run_id, self._attempt, heartbeat)
        self.stops, self._is_watched = response.stops, response.is_watched
        if not response.go_on:
            self._stopped.set()
