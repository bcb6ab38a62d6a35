"""Uploading and editing question sets, with two users and across Back and a reload."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import (
    click_button,
    dismiss_dialog,
    has_unload_warning,
    type_option,
    upload_file,
    wait_until_idle,
    wait_until_stored,
)
from support.dashboard_process import fork_dashboard
from support.helpers import invoke_cli, open_operator_api, sign_in, wait_until

QUESTION = "Is ![x](pic.png) :red[red], $a$ or $b$? '; --"
CONTEXT = "<img src=x> {{ 6*7 }} **plain**"
MARKUP_CSV = f'category,context,question,answer,:blue[note]\n<i>x</i>,{CONTEXT},"{QUESTION}",=2+2,\n'
INVALID_CSV = "question,answer\nWho?,Mara\nWhen?,\n"
NAME = "<b>*ours*</b> :smile:"
COLUMN_X_OFFSETS = {"question": 200, "answer": 380}
ROW_HEIGHT = 35


def type_into_cell(page, row_index, column, text, should_commit=True):
    wait_until_idle(page)
    position = {"x": COLUMN_X_OFFSETS[column], "y": (row_index + 1.5) * ROW_HEIGHT}
    page.locator(".dvn-scroller").first.dblclick(position=position, delay=50)
    page.locator("textarea.gdg-input").fill(text)
    if should_commit:
        page.keyboard.press("Enter")


def fetch_latest_questions():
    with open_operator_api() as api:
        return api.get(f"/question-sets/{api.get('/question-sets').json()[0]['id']}/questions").json()


def test_uploaded_file_is_saved_exported_and_deleted(tab):
    with fork_dashboard(tab) as url:
        tab.goto(f"{url}/questions")
        save_button = tab.get_by_role("button", name="Save questions")
        upload_file(tab, "bad.csv", INVALID_CSV)
        expect(tab.get_by_text("Row 3: the answer is empty")).to_be_visible()
        expect(save_button).to_be_disabled()

        upload_file(tab, "markup.csv", MARKUP_CSV)
        expect(tab.get_by_text(f"{CONTEXT}\n\n{QUESTION}\n\nEnd your reply")).to_be_visible()
        expect(tab.get_by_test_id("stWidgetLabel").filter(has_text="blue[note]")).to_be_visible()
        tab.get_by_label("Set name").fill(NAME)
        save_button.click()
        expect(tab.get_by_text("Saved version 1, with 1 question.")).to_be_visible()
        expect(tab.get_by_role("heading", name="<b>*ours*</b>")).to_be_visible()
        expect(tab.get_by_test_id("stMain").locator("img, b, .katex")).to_have_count(0)
        stored_row = json.loads(invoke_cli("questions", "export", NAME).stdout)
        assert (stored_row["context"], stored_row["question"], stored_row["answers"]) == (CONTEXT, QUESTION, ["=2+2"])

        tab.get_by_role("button", name="Export").click()
        with tab.expect_download() as download:
            tab.get_by_role("button", name="CSV").click()
        assert '"\'=2+2"' in download.value.path().read_text()
        tab.keyboard.press("Escape")

        tab.get_by_role("button", name="Delete").click()
        tab.get_by_role("button", name="Delete the set").click()
        # This heading appears only while no set is stored, so the invalid file stored nothing.
        expect(tab.get_by_role("heading", name="Bring your own questions")).to_be_visible()


def test_import_errors_are_resolved_by_fix_buttons(tab):
    record = {"item": {"ask": "Name the two metals."}, "Lage": "The depot holds zinc.", "answer": ["zinc", "tin"]}
    with fork_dashboard(tab) as url:
        tab.goto(f"{url}/questions")
        upload_file(tab, "metals.jsonl", json.dumps(record))
        expect(tab.get_by_text("No column maps to question")).to_be_visible()
        tab.get_by_role("button", name='Read "item.ask" as the question').click()
        expect(tab.get_by_text("could mean all of them or any one")).to_be_visible()
        tab.get_by_role("button", name="Require all of a row's answers").click()
        expect(tab.get_by_text("could mean all of them or any one")).to_be_hidden()
        tab.get_by_role("button", name='Show "Lage" to the model').click()
        expect(tab.get_by_text("The depot holds zinc.\n\nName the two metals.")).to_be_visible()
        tab.get_by_role("button", name="Save questions").click()
        expect(tab.get_by_text("Saved version 1, with 1 question.")).to_be_visible()
        assert json.loads(invoke_cli("questions", "export", "metals").stdout)["type"] == "list"


def test_draft_is_kept_when_another_editor_saves_the_first_set(tab, tmp_path):
    other_file = tmp_path / "other.csv"
    other_file.write_text("question,answer\nWho?,Mara\n")
    with fork_dashboard(tab) as url:
        tab.goto(f"{url}/questions")
        upload_file(tab, "roots.jsonl", json.dumps({"question": "Solve x^2-5x+6=0", "answer": [2, 3]}))
        expect(tab.get_by_text("could mean all of them or any one")).to_be_visible()
        invoke_cli("questions", "add", str(other_file))
        tab.get_by_role("button", name="Require all of a row's answers").click()
        expect(tab.get_by_text("could mean all of them or any one")).to_be_hidden()
        expect(tab.get_by_role("heading", name="1 question")).to_be_visible()
        tab.get_by_role("button", name="Save questions").click()
        expect(tab.get_by_text("Saved version 1, with 1 question.")).to_be_visible()


def test_corrected_upload_keeps_column_mapping_and_set_name(tab):
    header = "question,answer,Zweit,Option 1,Option 2,Dritt\n"
    rows = "Who signed?,Mara Lind,Lind,,,\nWhich part?,{},,a pump,a belt,a motor\n"
    with fork_dashboard(tab) as url:
        tab.goto(f"{url}/questions")
        upload_file(tab, "bad.csv", header + rows.format(""))
        wait_until_stored(tab, "upload_choices")
        assert has_unload_warning(tab)
        for column, field in (("Zweit", "answer"), ("Dritt", "choices")):
            type_option(tab, column, field)
        expect(tab.get_by_text("Row 3: the answer is empty")).to_be_visible()
        tab.get_by_label("Set name").fill("ours")
        tab.keyboard.press("Enter")
        wait_until_stored(tab, "ours")

        upload_file(tab, "corrected.csv", header + rows.format("a motor"))
        expect(tab.get_by_role("heading", name="2 questions")).to_be_visible()
        tab.get_by_role("link", name="People").click()
        expect(tab.get_by_role("heading", name="People")).to_be_visible()
        tab.go_back()
        expect(tab.get_by_text("is not saved yet")).to_be_visible()
        assert dismiss_dialog(tab, "location.reload()") == "beforeunload"
        expect(tab.get_by_text("is not saved yet")).to_be_visible()
        tab.reload()
        expect(tab.get_by_text("Upload the file again.")).to_be_visible()
        upload_file(tab, "corrected.csv", header + rows.format("a motor"))
        expect(tab.get_by_label("Set name")).to_have_value("ours")
        click_button(tab, "Save questions")
        expect(tab.get_by_role("heading", name="ours")).to_be_visible()
        first_question, second_question = fetch_latest_questions()
        assert (first_question["answers"], second_question["choices"]) == (
            ["Mara Lind", "Lind"],
            ["a pump", "a belt", "a motor"],
        )
        wait_until(lambda: not has_unload_warning(tab), 30)


@pytest.mark.soak
def test_concurrent_set_edits_merge_and_revoked_answer_is_removed(tab, other_context, tmp_path):
    rows = [
        {"id": "q1", "question": "Who led?", "answer": "Gorbachev"},
        {"id": "q2", "question": "Which city?", "answer": "Oslo"},
        {"id": "q3", "question": "Who signed?", "answer": "Mara"},
    ]
    replies = [row | {"configuration": "off", "response": "Answer: Gorby"} for row in rows]
    (path := tmp_path / "replies.jsonl").write_text("\n".join(map(json.dumps, replies)))
    invoke_cli("score", path, "--save")
    answer_change = {"question": 0, "answer": "Gorby"}
    with fork_dashboard(tab) as url, open_operator_api() as api:
        content = "\n".join(map(json.dumps, rows))
        set_id = api.post("/question-sets/import", params={"filename": "ours.jsonl"}, content=content).json()["id"]
        api.post("/runs/1/accepted-answers", json=answer_change).raise_for_status()

        tab.goto(f"{url}/questions?set={set_id}")
        tab.get_by_placeholder("Search").fill("Who")
        tab.keyboard.press("Enter")
        expect(tab.get_by_text("2 found")).to_be_visible()
        tab.get_by_role("button", name="Edit", exact=True).click()
        expect(tab.get_by_text("q1: Gorby")).to_be_visible()
        expect(tab.locator("canvas tbody tr").filter(has_text="Who")).to_have_count(2)
        expect(tab.locator("canvas tbody tr").filter(has_text="Which city?")).to_have_count(0)
        assert not has_unload_warning(tab)
        type_into_cell(tab, 1, "answer", "Mara Lind", should_commit=False)
        assert dismiss_dialog(tab, "history.back()") == "confirm"
        tab.wait_for_url("**view=edit*")
        tab.keyboard.press("Enter")
        wait_until_stored(tab, "Mara Lind")
        tab.go_back()
        click_button(tab, "Continue editing")
        expect(tab.get_by_text("1 changed")).to_be_visible()
        tab.reload()
        expect(tab.get_by_text("1 changed")).to_be_visible()

        sign_in(other_context, url, "Binh")
        second_tab = other_context.new_page()
        second_tab.goto(f"{url}/questions?set={set_id}&view=edit")
        expect(second_tab.get_by_text("No changes yet")).to_be_visible()
        type_into_cell(second_tab, 2, "question", "Who signed it?")
        expect(second_tab.get_by_text("1 changed")).to_be_visible()
        click_button(second_tab, "Save as a new version")
        expect(second_tab.get_by_text("Saved version 2, with")).to_be_visible()

        click_button(tab, "Save as a new version")
        expect(tab.get_by_text("Your edits are not saved. Version 2 was saved since, by Binh.")).to_be_visible()
        click_button(tab, "Apply my edits to version 2")
        expect(tab.get_by_text("You both changed q3.")).to_be_visible()
        click_button(tab, "Save as a new version")
        expect(tab.get_by_text("Saved version 3, with")).to_be_visible()
        merged_row = fetch_latest_questions()[2]
        assert (merged_row["question"], merged_row["answers"]) == ("Who signed it?", ["Mara Lind"])
        tab.get_by_text("History", exact=True).click()
        expect(tab.get_by_text("Saved version 2 from an edit")).to_contain_text("Binh")

        click_button(tab, "Export")
        with tab.expect_download() as download:
            click_button(tab, "CSV")
        exported_file = download.value.path().read_bytes()
        api.post("/question-sets/import", params={"filename": "again.csv"}, content=exported_file).raise_for_status()
        assert fetch_latest_questions()[0]["answers"] == ["Gorbachev", "Gorby"]
        second_tab.goto(f"{url}/questions?set={set_id + 3}&view=edit")
        expect(second_tab.get_by_text("No changes yet")).to_be_visible()
        type_into_cell(second_tab, 0, "question", "Who led then?")
        expect(second_tab.get_by_text("1 changed")).to_be_visible()
        click_button(second_tab, "Save as a new version")
        expect(second_tab.get_by_text("Saved version 2, with")).to_be_visible()
        api.post("/runs/1/accepted-answers/revoke", json=answer_change).raise_for_status()
        for version in api.get("/question-sets").json():
            assert api.get(f"/question-sets/{version['id']}/questions").json()[0]["answers"] == ["Gorbachev"]
