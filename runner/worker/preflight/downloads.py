"""Fetch models while llama-server installs."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from thinkworth.runner.llama.installation.binary import find_binary
from thinkworth.runner.llama.models.resolver import fetch_model, find_cached_model
from thinkworth.runner.llama.progress import ProgressCallback, run_in_background
from thinkworth.runner.worker.step_tracker import StepTracker

MODEL_STEP, SERVER_STEP = "Get the model", "Install llama-server"


@contextmanager
def fetch_models_and_server(
    models: Iterable[str], configured_path: str | None, steps: StepTracker, progress: ProgressCallback
) -> Iterator[None]:
    """Fetch `models`, then execute the block. llama-server installs during both, and the exit waits for it."""

    def install_server(task_progress: ProgressCallback) -> None:
        with steps.track_step(SERVER_STEP, task_progress) as step_progress:
            find_binary(step_progress, configured_path)

    with run_in_background(install_server, progress) as foreground_progress:
        with steps.track_step(MODEL_STEP, foreground_progress) as step_progress:
            for model in models:
                if find_cached_model(model) is None:
                    fetch_model(model, step_progress)
        yield
