"""Fixtures for tests that execute runs."""

import math

import pytest
from support.fake_server import VALID_TEMPLATE
from support.helpers import write_fake_binary, write_stub_model


@pytest.fixture(scope="module")
def shared_sandboxes():
    from thinkworth.runner.templates.rendering.sandbox import reuse_sandboxes

    with reuse_sandboxes():
        yield


@pytest.fixture
def fast_worker(monkeypatch, shared_sandboxes):
    """Remove retry and upload delays, and ignore CPU contention, since tests run in parallel."""
    monkeypatch.setattr("thinkworth.runner.worker.result_uploader.MIN_UPLOAD_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr("thinkworth.runner.retry.REQUEST_DELAYS", (0, 0, 0))
    monkeypatch.setattr("thinkworth.runner.retry.RESTART_DELAYS", (0, 0))
    monkeypatch.setattr("thinkworth.runner.worker.scheduling.contention.NEGLIGIBLE_STALL_SECONDS", math.inf)


@pytest.fixture
def stub_model(tmp_path, monkeypatch):
    """A stub model file that managed runs serve with the fake server."""
    monkeypatch.setenv("THINKWORTH_LLAMA_SERVER", str(write_fake_binary(tmp_path, "--thinking-tokens", 8)))
    return str(write_stub_model(tmp_path / "stub.gguf", VALID_TEMPLATE.read_text()))


@pytest.fixture
def stable_timing(monkeypatch):
    """Accept the first timing samples regardless of their error, and keep them short."""
    monkeypatch.setattr("thinkworth.runner.worker.timing.calibration.SAMPLE_TOKENS", 6)
    monkeypatch.setattr("thinkworth.runner.runs.metadata.MAX_RELATIVE_ERROR", math.inf)
    monkeypatch.setattr("thinkworth.runner.worker.timing.calibration.TARGET_ERROR", math.inf)
    monkeypatch.setattr("thinkworth.runner.worker.timing.calibration.MAX_DRIFT", 1)
