"""The Compare page."""

from support.pages import run_page
from support.stored_runs import store_run


def test_compare_page_reports_missing_runs_and_disjoint_questions(workspace):
    page = run_page("compare")
    assert "takes two runs" in page.info[0].value
    store_run(workspace, {"off": "cw"})
    store_run(workspace, {"on": "cw"}, numbers=[5, 6])
    page.run()
    assert not page.exception
    assert "no question in common" in page.warning[0].value and "Pair any two" in page.info[0].value
