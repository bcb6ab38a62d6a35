import pytest
from support.fake_server import make_thinking_responder, run_fake_server
from support.runs import finish_run, submit_run

from thinkworth.runner.service.runs.estimates import EstimateRequest


def test_estimate_uses_previous_runs_and_scales_with_repeats(workspace):
    def estimate_run(**changes):
        return workspace.estimates.estimate_duration(
            EstimateRequest(spec=workspace.runs.get_spec(1).model_copy(update=changes))
        )

    with run_fake_server(make_thinking_responder(80), speedup=100) as server:
        submit_run(workspace, server, count=8)
        assert estimate_run().seconds is None and "not been timed" in estimate_run().summary
        answers = finish_run(workspace, 1)
    assert estimate_run().seconds == pytest.approx(sum(answer["machine_ms"] for answer in answers) / 1000, rel=0.3)
    assert estimate_run(repeats=10).seconds == pytest.approx(10 * estimate_run().seconds)
    assert estimate_run(repeats=1000, time_limit_s=5).seconds == 5
    assert estimate_run().seconds < estimate_run(users=2).seconds < estimate_run(users=64).seconds
