"""The forms in the Results toolbar."""

from support.pages import find_button, run_page

from thinkworth.runner.service.runs.decisions import Baseline


def test_baseline_form_reports_a_conflict_and_then_overwrites(workspace, scored_run_id):
    def run_with_open_popover():
        page.session_state[f"criteria_{scored_run_id}_popover"] = True
        assert not page.run().exception

    page = run_page("results")
    run_with_open_popover()
    workspace.decisions.set_baseline(scored_run_id, Baseline(configuration="off"))
    for expected_baseline, error_count in (("off", 1), ("on", 0)):
        page.selectbox(f"baseline_{scored_run_id}_configuration").select("on")
        find_button(page, "Set the baseline for everyone").click()
        run_with_open_popover()
        assert workspace.runs.get_spec(scored_run_id).baseline == expected_baseline
        assert sum("changed the baseline" in error.value for error in page.error) == error_count
