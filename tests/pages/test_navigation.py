"""Every page in every state of a run, and for every role."""

import pytest
from support.fake_server import is_thinking, make_default_reply, make_error, make_reply, run_fake_server
from support.helpers import provide_session
from support.pages import find_button, run_page
from support.runs import finish_run, submit_run

from thinkworth.pages import navigation
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.service.queue.submission import DEFAULT_COMPARISON, RunRequest
from thinkworth.runner.worker.run_executor import execute_run

ROLES = ["viewer", "editor", "owner"]
DETAILS = ["Every comparison", "By category", "Waits", "Load", "Outcomes", "Budgets and policies", "Setup", "Method"]


def run_with_fake_server(workspace, build_reply):
    with run_fake_server(build_reply) as server:
        save_allowlist(Allowlist(servers=[server.url]))
        run_id = workspace.submission.start_run(
            RunRequest(servers=[server.url], thinking=["off", "on", "4"], questions="suite:6")
        )
        execute_run(workspace.queue, workspace.queue.claim_run(run_id))


@pytest.mark.parametrize("state", ["empty", "queued", "running", "cancelled", "failed", "finished"])
def test_every_page_renders_in_each_run_state(workspace, state):
    if state in ("failed", "finished"):
        run_with_fake_server(
            workspace, make_default_reply if state == "finished" else lambda body: make_error("Out of order", 400)
        )
    elif state != "empty":
        workspace.submission.start_run(DEFAULT_COMPARISON)
        {
            "queued": workspace.runs.get_run,
            "running": workspace.queue.claim_run,
            "cancelled": workspace.runs.cancel_run,
        }[state](1)
    pages = {path: run_page(path) for path, *_ in navigation.PAGES if path != "templates"}
    expected = {"empty": "Run the default comparison", "queued": "Cancel", "running": "Cancel", "finished": "New run"}
    assert expected.get(state, "Retry" if state == "failed" else "Resume") in [
        button.label for button in pages["runs"].button
    ]
    assert bool(pages["results"].error) == (state == "failed")
    assert bool(pages["answers"].dataframe) == (state in ("failed", "finished"))


def test_every_results_tab_renders(workspace):
    run_with_fake_server(workspace, make_default_reply)
    for detail in DETAILS:
        (tab,) = [tab for tab in run_page("results", detail=detail).tabs if tab.children]
        assert tab.label == detail
    assert "no run 7" in run_page("results", run="7").warning[0].value


def test_every_page_renders_for_each_role_around_early_stop(workspace):
    def run_all_pages(role):
        provide_session(workspace, role=role)
        pages = {path: run_page(path) for path, *_ in navigation.PAGES}
        assert [error.value for page in pages.values() for error in page.error] == []
        return pages

    def build_reply(body):
        return make_reply("Answer: 4", "Two and two.") if is_thinking(body) else make_reply("Answer: 5")

    with run_fake_server(build_reply, speedup=100) as server:
        save_allowlist(Allowlist(models=[], servers=[server.url]))
        run_id = submit_run(workspace, server, count=400, until_decided=True)
        for role in ROLES:
            run_all_pages(role)
        finish_run(workspace, run_id)
        for role in ROLES:
            pages = run_all_pages(role)
            assert find_button(pages["results"], "Ask the rest").disabled == (role == "viewer")
            assert bool(pages["new"].button) == (role != "viewer")


def test_estimate_button_does_not_start_run(workspace):
    with run_fake_server() as server:
        save_allowlist(Allowlist(models=[], servers=[server.url]))
        finish_run(workspace, submit_run(workspace, server))
        page = run_page("new")
        next(button for button in page.button if button.label.startswith("How long")).click().run()
    assert "24 answers\\, in about" in page.info[0].value
    assert len(workspace.runs.list_runs()) == 1
