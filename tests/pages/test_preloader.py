"""Preloading of the newest run's report."""

from support.stored_runs import store_run

from thinkworth.pages.preloader import preload_newest_report
from thinkworth.pages.session import load_report
from thinkworth.runner.auth.roles import get_current_actor


def test_newest_report_is_built_once_as_viewer(workspace, monkeypatch):
    run_ids = [store_run(workspace, {"off": "cw", "on": "cc"}) for _ in range(2)]
    calls, build_report = [], workspace.results.build_report

    def record_call(run_id):
        calls.append((run_id, get_current_actor().role))
        return build_report(run_id)

    monkeypatch.setattr(workspace.results, "build_report", record_call)
    with preload_newest_report(workspace):
        pass
    assert [load_report(run_id).run.id for run_id in run_ids] == run_ids
    assert calls == [(run_ids[1], "viewer"), (run_ids[0], "editor")]
