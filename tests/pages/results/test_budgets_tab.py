"""The controls that add budgets to a run."""

from support.helpers import provide_session
from support.pages import find_button, run_page
from support.stored_runs import MODEL, store_run

from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist

TAB = "Budgets and policies"


def test_editor_adds_suggested_budget_and_stale_page_adds_nothing(workspace):
    save_allowlist(Allowlist(models=[MODEL]))
    run_id = store_run(workspace, {"off": "cw" * 10, "on": "cccck" * 4})
    workspace.store.execute_write("UPDATE answer SET thinking_tokens = 180 * configuration", run_id)
    first_page, second_page = run_page("results", detail=TAB), run_page("results", detail=TAB)
    find_button(first_page, "Add a 128-token budget").click().run()
    workspace.runs.cancel_run(run_id)
    next(field for field in second_page.text_input if field.label.startswith("Budgets")).set_value("32, 64")
    find_button(second_page, "Add budgets").click().run()
    assert "another user" in second_page.toast[0].value
    next(field for field in second_page.text_input if field.label.startswith("Budgets")).set_value("32, 64")
    find_button(second_page, "Add budgets").click().run()
    assert [entry.budget for entry in workspace.runs.get_spec(run_id).configurations] == [None, None, 128, 32, 64]

    workspace.runs.cancel_run(run_id)
    provide_session(workspace, role="viewer")
    assert not {"Add budgets", "Sweep"} & {button.label for button in run_page("results", detail=TAB).button}
