"""The Review page."""

from support.fake_server import make_reply, run_fake_server
from support.helpers import provide_session
from support.open_ended_runs import store_judged_run
from support.pages import run_page

from thinkworth.db import reviews
from thinkworth.db.tables import AnswerId
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.service.review.corrections import OverrideRequest
from thinkworth.runner.worker.run_executor import execute_run


def click_button(page, label):
    next(button for button in page.button if button.label.startswith(label)).click().run()
    assert not page.exception


def test_override_records_signed_in_user(workspace, scored_run_id, get_outcomes):
    click_button(page := run_page("review"), "Wrong")
    assert {override.who for override in workspace.review.list_overrides(scored_run_id)} == {"Mai"}
    assert get_outcomes(scored_run_id, "pumps") == [("wrong", "person")] * 2
    assert "Nothing is left" in page.success[0].value


def test_disputed_answer_is_accepted_and_revoked(workspace, scored_run_id, get_outcomes, save_scored_run, reply_rows):
    other_run_id = save_scored_run(reply_rows)
    page = run_page("review", run=str(scored_run_id), view="Keys")
    click_button(page, "Accept this answer")
    assert get_outcomes(scored_run_id, "price") == [("correct", "rules")] * 2
    assert "4 outcomes changed" in page.toast[0].value
    click_button(page, "Accepted answers (1)")
    click_button(page, "Revoke everywhere")
    assert get_outcomes(scored_run_id, "price") == [("wrong", "rules")] * 2
    changes = workspace.change_log.list_changes(f"run:{other_run_id}")
    assert [(change.who, change.summary.partition(" the ")[0]) for change in changes] == [
        ("Mai", "Question price: revoked"),
        ("Mai", "Question price: accepted"),
    ]


def test_undoing_judge_labels_keeps_later_user_override(workspace, scored_run_id, get_outcomes):
    answers = [AnswerId(configuration, 0, 0) for configuration in (0, 1)]
    reviews.add_overrides(workspace.store, scored_run_id, answers, "correct", "a model", by_model=True)
    page = run_page("review", view="Marked")
    workspace.review.override_outcomes(scored_run_id, OverrideRequest(answers=answers[:1], outcome="wrong"))
    click_button(page, "Undo 2 labels")
    assert get_outcomes(scored_run_id, "pumps") == [("wrong", "person"), ("review", "rules")]


def test_emptying_last_page_shows_previous_page(save_scored_run, reply_rows):
    run_id = save_scored_run(
        [
            row | {"id": f"q{index}", "question": f"What did order {index} cost?"}
            for index in range(17)
            for row in reply_rows[4:6]
        ]
    )
    page = run_page("review", run=str(run_id), view="Keys", page="3")
    click_button(page, "They are wrong")
    assert [button.label for button in page.button].count("They are wrong") == 8
    assert page.button(key="view_Keys").label == "Disputed keys (16)"


def test_judges_come_from_allowlist_and_labels_can_be_undone(workspace, scored_run_id, get_outcomes):
    with run_fake_server(lambda body: make_reply('{"verdict": "yes"}')) as server:
        save_allowlist(Allowlist(models=[], servers=[server.url]))
        page = run_page("review")
        assert page.selectbox(key="judge").options == [f"the server at {server.url}"]
        click_button(page, "Judge 2 answers")
        execute_run(workspace.queue, workspace.queue.claim_run())
    click_button(page := run_page("review", view="Marked"), "Undo 2 labels")
    assert get_outcomes(scored_run_id, "pumps") == [("review", "rules")] * 2


def read_text(page):
    return "".join(element.proto.body for element in page.get("html"))


def test_sample_is_default_view_and_viewers_cannot_label(workspace):
    run_id = store_judged_run(workspace, 1, "rubric")
    provide_session(workspace, "Binh", "viewer")
    page = run_page("review")
    assert "Rubric: Refund it." in read_text(page)
    assert not {"Right", "Undo"} & {button.label for button in page.button}
    provide_session(workspace)
    click_button(page := run_page("review"), "Wrong")
    click_button(page, "Wrong")
    assert page.success[0].value == "All of the sample is labelled: 1 question."
    assert [row["judged_by"] for row in workspace.results.list_answers(run_id)] == ["person"] * 2


def test_judge_comparisons_are_shown_and_can_be_undone_but_not_overridden(workspace):
    store_judged_run(workspace, 1)
    page = run_page("answers")
    assert "the-judge (a model): worse than thinking-config" in read_text(page)
    assert not page.button
    click_button(page := run_page("review", view="Marked"), "Undo 1 comparison by a model")
    assert page.button(key="view_Unsure").label == "Unsure answers (2)"


def test_answers_page_shows_grader_and_field_outcomes(workspace):
    store_judged_run(workspace, 1, "reference")
    workspace.store.execute_write("""UPDATE answer SET schema_valid = false, field_outcomes = '{"<b>": "wrong"}'""")
    text = read_text(run_page("answers"))
    for expected in ("Graded by the-judge (a model)", "Does not match the schema", "✗ &lt;b&gt;: wrong"):
        assert expected in text
