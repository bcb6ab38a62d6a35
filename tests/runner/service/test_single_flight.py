import errno
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from thinkworth.runner.errors import ServerUnavailableError, StoreUnavailableError, UserError
from thinkworth.runner.service import single_flight
from thinkworth.runner.service.single_flight import call_cached, submit_cached
from thinkworth.runner.templates.rendering.sandbox import TemplateRejectedError
from thinkworth.runner.templates.template import CHATML


@pytest.mark.parametrize(
    "error",
    [
        ServerUnavailableError("The server is down."),
        StoreUnavailableError("The disk is full."),
        UserError("Cannot read the file."),
        OSError(errno.ENOSPC, "No space left on device"),
        MemoryError(),
    ],
)
def test_transient_failure_is_retried_and_result_is_cached(error):
    compute_mock = Mock(side_effect=[error, "result"])
    with pytest.raises(UserError if isinstance(error, UserError) else type(error)):
        call_cached(compute_mock, "key")
    assert (call_cached(compute_mock, "key"), call_cached(compute_mock, "key"), compute_mock.call_count) == (
        "result",
        "result",
        2,
    )


def test_missing_file_error_is_not_cached(tmp_path):
    path = tmp_path / "model.gguf"
    with pytest.raises(FileNotFoundError):
        call_cached(path.read_text)
    path.write_text("content")
    assert call_cached(path.read_text) == "content"


def test_concurrent_callers_share_each_attempt():
    release_event, compute_mock = threading.Event(), Mock(side_effect=[OSError(), "result"])

    def compute_result():
        assert release_event.wait(60)
        return compute_mock()

    def submit_concurrent_calls():
        release_event.clear()
        with ThreadPoolExecutor(8) as pool:
            (future,) = set(pool.map(lambda _: submit_cached(compute_result), range(64)))
        release_event.set()
        return future

    assert isinstance(submit_concurrent_calls().exception(), OSError)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(single_flight, "POLLED_FAILURE_TTL_SECONDS", 0)
        assert submit_concurrent_calls().result() == "result"
    assert compute_mock.call_count == 2


def test_polled_failure_is_cached_until_ttl(monkeypatch):
    compute_mock = Mock(side_effect=[OSError(), "result"])
    assert submit_cached(compute_mock).exception() is submit_cached(compute_mock).exception() is not None
    monkeypatch.setattr(single_flight, "POLLED_FAILURE_TTL_SECONDS", 0)
    assert submit_cached(compute_mock).result() == "result"


def test_rejected_template_is_cached_until_ttl(monkeypatch):
    compute_mock = Mock(side_effect=[TemplateRejectedError(CHATML, "its process ended unexpectedly"), "result"])
    for _ in range(2):
        with pytest.raises(UserError, match="ended unexpectedly"):
            call_cached(compute_mock)
    monkeypatch.setattr(single_flight, "REJECTION_TTL_SECONDS", 0)
    assert call_cached(compute_mock) == "result"
