"""The steps of a run, with the status, duration and progress of each."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic

from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.runs.protocol import Step


class StepTracker:
    """Steps by name. Each step is updated by one thread at a time, and any thread may list them."""

    def __init__(self) -> None:
        self._steps: dict[str, tuple[Step, float | None]] = {}  # each step, with its start time if it is running

    def plan_stages(self, stages: Iterable[Iterable[str]]) -> None:
        """Set the steps to come. Steps in one stage overlap, and a repeated name is one step."""
        for stage, names in enumerate(stages):
            for name in names:
                self._steps.setdefault(name, (Step(name=name, stage=stage), None))

    @contextmanager
    def track_step(
        self, name: str, progress: ProgressCallback | None = None, *, is_last_round: bool = True
    ) -> Iterator[ProgressCallback]:
        """Time the block as the step `name`. Yield a callback that records its progress and then calls `progress`."""

        def record_progress(detail: str, fraction: float | None) -> None:
            self._steps[name] = step.model_copy(update={"detail": detail, "done": fraction}), start_time
            if progress:
                progress(detail, fraction)

        step, start_time, status = self._steps[name][0].model_copy(update={"status": "running"}), monotonic(), "pending"
        self._steps[name] = step, start_time
        try:
            yield record_progress
            status = "done" if is_last_round else "pending"
        finally:
            self._steps[name] = _add_elapsed_time(step, start_time).model_copy(update={"status": status}), None

    def list_steps(self) -> list[Step]:
        return [_add_elapsed_time(step, start_time) for step, start_time in self._steps.copy().values()]


def _add_elapsed_time(step: Step, start_time: float | None) -> Step:
    return step if start_time is None else step.model_copy(update={"seconds": step.seconds + monotonic() - start_time})
