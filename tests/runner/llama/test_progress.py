import threading
import time

import pytest
from support.helpers import ignore_progress

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.progress import acquire_file_lock, run_in_background


def report_until_aborted(progress):
    """Report progress as a library's retry loop does, which swallows every Exception."""
    for _ in range(2000):
        try:
            progress("Compiling", 0.5)
        except Exception:
            continue
        time.sleep(0.005)
    pytest.fail("the operation was not aborted")


def raise_user_error(*_):
    raise UserError("no compiler")


def test_task_overlaps_block_and_reports_progress_after_it():
    barrier, finish_event, reports = threading.Barrier(2, timeout=10), threading.Event(), []

    def install(progress):
        progress("Compiling", 0.5)
        barrier.wait()
        assert finish_event.wait(10)

    def record_progress(step, fraction):
        reports.append((step, fraction))
        if step == "Compiling":
            finish_event.set()

    with run_in_background(install, record_progress) as progress:
        barrier.wait()
        progress("Downloading", None)
    assert list(dict.fromkeys(reports)) == [("Downloading", None), ("Compiling", 0.5)]


def test_task_error_aborts_block():
    with (
        pytest.raises(UserError, match="no compiler"),
        run_in_background(raise_user_error, ignore_progress) as progress,
    ):
        report_until_aborted(progress)


@pytest.mark.parametrize("is_raised_in_block", [True, False])
def test_cancellation_aborts_task_and_releases_its_lock(tmp_path, is_raised_in_block):
    task_errors = []

    def install(progress):
        with acquire_file_lock(tmp_path / "server", progress):
            try:
                report_until_aborted(progress)
            except BaseException as error:
                task_errors.append(type(error).__name__)
                raise

    with pytest.raises(UserError), run_in_background(install, raise_user_error) as progress:
        if is_raised_in_block:
            progress("Downloading", None)
    assert task_errors == ["_Aborted"]
    with acquire_file_lock(tmp_path / "server", raise_user_error):
        pass
