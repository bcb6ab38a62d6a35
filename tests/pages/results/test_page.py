"""The Results page."""

import html

import pyarrow
import pytest
from support.fake_server import is_thinking, make_reply, run_fake_server
from support.pages import find_button, run_page
from support.runs import finish_run, submit_run
from support.stored_runs import store_run, store_self_judged_run

from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.verdict.reporting import tables


def read_markup(page):
    return html.unescape("".join(element.proto.body for element in page.get("html")))


def test_tables_have_numeric_columns_that_display_formatted_text(workspace):
    report = workspace.results.build_report(workspace.submission.load_example())
    grids = run_page("results", detail="By category").dataframe
    assert list(grids[0].value["Accuracy"]) == [result.accuracy for result in report.configurations]
    assert list(grids[1].value["p95, 1 user"]) == [result.wait_p95_s for result in report.configurations]
    builders = (tables.build_accuracy_table, tables.build_cost_table, tables.build_category_table)
    for grid, build_table in zip(grids, builders, strict=True):
        assert all(dtype.kind == "f" for dtype in grid.value.dtypes.iloc[1:])
        display_values = pyarrow.ipc.open_stream(grid.proto.arrow_data.styler.display_values).read_pandas()
        assert display_values.to_dict("records") == build_table(report)


@pytest.mark.parametrize(
    ("modes", "label"),
    [
        ({"off": "cwrr" * 10, "on": "crrr" * 10}, "Grade answers"),
        ({"off": "w" * 40, "on": "w" * 40}, "Check the expected answers"),
        ({"off": "cw" * 20, "on": "ce" * 20}, "Retry now"),
    ],
)
def test_blocker_precedes_choice_and_has_button(workspace, modes, label):
    recommendation = workspace.results.build_report(store_run(workspace, modes)).recommendation
    markup = read_markup(page := run_page("results"))
    assert markup.index(recommendation.blocker) < markup.index(f'"headline">{recommendation.action[:-1]}')
    assert not find_button(page, label).disabled


def test_results_and_run_list_disclose_judge(workspace):
    judging = workspace.results.build_report(store_self_judged_run(workspace)).judging
    results_page = run_page("results")
    for page in (results_page, run_page("runs")):
        assert f'notice warning">{judging.summary}' in read_markup(page)
    assert find_button(results_page, "Label a sample")


def test_adding_questions_to_stopped_run_asks_only_that_many(workspace):
    def build_reply(body):
        return make_reply("Answer: 4", "Two and two.") if is_thinking(body) else make_reply("Answer: 5")

    with run_fake_server(build_reply, speedup=100) as server:
        save_allowlist(Allowlist(models=[], servers=[server.url]))
        finish_run(workspace, run_id := submit_run(workspace, server, count=400, until_decided=True))
        asked_count = workspace.results.build_report(run_id).leading.questions
        assert workspace.decisions.count_unasked_questions(run_id) == 400 - asked_count
        page, stale_page = run_page("results"), run_page("results")
        find_button(page, "Add 50 questions").click().run()
        finish_run(workspace, run_id)
    report = workspace.results.build_report(run_id)
    assert (report.run.status, report.run.planned) == ("finished", 800)
    assert report.leading.questions == asked_count + 56  # seven blocks of eight
    assert "No questions were added" in find_button(stale_page, "Add 50 questions").click().run().toast[0].value
