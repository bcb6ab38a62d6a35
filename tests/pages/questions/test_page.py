"""The Questions page."""

import io

import openpyxl
import pytest
from support.helpers import SHARED_DATA, needs_shared_data
from support.layout_files import LAYOUT_FILES, REJECTED_FILE, REJECTION_CAUSE, assert_expected_result
from support.pages import find_button, run_page

from thinkworth.pages.questions import edit_view, file_draft, set_view, widgets
from thinkworth.runner.questions.question import Question
from thinkworth.runner.service.questions.sets import NewSet


@pytest.fixture(autouse=True)
def navigations(monkeypatch):
    """The recorded `open_page` calls, as (url_path, query)."""
    calls = []
    for module in (widgets, set_view, edit_view):
        monkeypatch.setattr(module, "open_page", lambda name, **query: calls.append((name, query)))
    return calls


@pytest.fixture
def saved_set(sets):
    questions = [
        Question(id=f"n{index}", question=f"Belt {index}?", answers=("007",), system="Hi") for index in range(120)
    ]
    return sets.save_set(NewSet(name="belts", source="a test", questions=questions))


def test_upload_is_reparsed_only_when_mapping_changes(sets, monkeypatch):
    calls, original_function = [], file_draft.preview_questions
    monkeypatch.setattr(file_draft, "preview_questions", lambda *args: calls.append(1) or original_function(*args))
    page = run_page("questions")
    page.file_uploader[0].upload("belts.csv", b"Frage,answer\nWhich belt?,007\n").run()
    assert find_button(page, "Save questions").disabled
    page.selectbox("column:Frage").select("question").run()
    page.text_input[0].input("mine").run()
    find_button(page, "Save questions").click().run()
    assert (len(calls), sets.load_questions(sets.get_latest_version("mine").id)[0].answers) == (2, ("007",))


@needs_shared_data
@pytest.mark.parametrize("name", LAYOUT_FILES)
def test_layout_file_imports_as_expected(sets, name):
    page = run_page("questions")
    page.file_uploader[0].upload(name, (SHARED_DATA / "layouts" / name).read_bytes()).run()
    if name == REJECTED_FILE:
        assert find_button(page, "Save questions").disabled
        assert any(REJECTION_CAUSE in element.proto.body for element in page.get("html"))
        return
    find_button(page, "Save questions").click().run()
    assert_expected_result(name, sets.load_questions(sets.list_versions()[0].id))


def test_suggested_fix_is_applied_by_its_button(sets):
    page = run_page("questions")
    page.file_uploader[0].upload("q.jsonl", b'{"question": "Name the two metals.", "answer": ["zinc", "tin"]}').run()
    assert find_button(page, "Save questions").disabled
    next(candidate for candidate in page.button if candidate.label.startswith("Require all")).click().run()
    assert page.selectbox("column:answer").value == "all_answers"
    find_button(page, "Save questions").click().run()
    assert sets.load_questions(sets.get_latest_version("q").id)[0].type == "list"


def test_nested_fields_are_mapped_and_contexts_are_concatenated(sets):
    page = run_page("questions")
    record = b'[{"item": {"ask": "Who?", "hint": "M."}, "passage": "Mara signed.", "answer": "Mara"}]'
    page.file_uploader[0].upload("q.json", record).run()
    for path, field in [("item.ask", "question"), ("item.hint", "context")]:
        page.selectbox("path").select(path).run()
        page.selectbox(f"column:{path}").select(field).run()
    find_button(page, "Save questions").click().run()
    (question,) = sets.load_questions(sets.get_latest_version("q").id)
    assert (question.question, question.context) == ("Who?", "passage: Mara signed.\n\nitem.hint: M.")


def test_either_worksheet_can_be_selected():
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for name in ("Monday", "Friday"):
        sheet = workbook.create_sheet(name)
        sheet.append(["question", "answer"])
        sheet.append(["Which day?", name])
    workbook.save(file)
    page = run_page("questions")
    page.file_uploader[0].upload("days.xlsx", file.getvalue()).run()
    assert (page.selectbox("sheet").value, find_button(page, "Save questions").disabled) == (None, True)
    for name in ("Monday", "Friday"):
        page.selectbox("sheet").select(name).run()
        assert (list(page.dataframe[-1].value["Answers"]), list(page.error)) == ([name], [])


def test_pasted_rows_are_appended_to_set(sets, saved_set):
    page = run_page("questions", set=saved_set.id, view="add")
    page.text_area("pasted").input("What is left?\tNone")
    for label in ("Preview", "Save questions"):
        page.session_state["from"] = "Paste rows"
        find_button(page, label).click().run()
    assert sets.load_questions(sets.get_latest_version("belts").id, 120) == [
        Question(id="q121", question="What is left?", answers=("None",))
    ]


def test_typed_rows_are_saved_as_set(sets):
    page = run_page("questions")
    edits = {"edited_rows": {0: {"question": "Which?", "answer": "007"}}, "deleted_rows": [], "added_rows": []}
    for action in (lambda: page, lambda: find_button(page, "Save questions").click()):
        page.session_state["from"], page.session_state[page.data_editor[0].key] = "Type rows", edits
        action().run()
    assert [
        (question.id, question.answers) for question in sets.load_questions(sets.get_latest_version("typed rows").id)
    ] == [("q1", ("007",))]


def test_edit_on_later_page_uses_correct_positions(sets, saved_set, navigations):
    page = run_page("questions", set=saved_set.id, page=3)
    assert list(page.dataframe[0].value["#"]) == list(range(101, 121))
    find_button(page, "Edit").click().run()
    page = run_page("questions", **navigations[0][1], page=3)
    page.session_state[page.data_editor[0].key] = {
        "edited_rows": {1: {"answer": "None"}},
        "deleted_rows": [0],
        "added_rows": [{"question": "New?", "answer": "2.10"}],
    }
    find_button(page, "Save as a new version").click().run()
    old_questions, new_questions = (
        sets.load_questions(saved_set.id),
        sets.load_questions(sets.get_latest_version("belts").id),
    )
    assert new_questions[:-1] == [
        *old_questions[:100],
        old_questions[101].model_copy(update={"answers": ("None",)}),
        *old_questions[102:],
    ]
    assert new_questions[-1].answers == ("2.10",)


def test_edits_to_deleted_set_remain_visible(sets, saved_set):
    page = run_page("questions", set=saved_set.id, view="edit")
    edits = {"edited_rows": {1: {"answer": "typed answer"}}, "deleted_rows": [], "added_rows": []}
    page.session_state[page.data_editor[0].key] = edits
    page.run()
    sets.delete_set(saved_set.id)
    assert any("answer: typed answer" in element.proto.body for element in page.run().get("html"))


def test_run_button_links_to_set_version(saved_set, navigations):
    find_button(run_page("questions"), "Run these").click().run()
    assert navigations == [("new", {"questions": "belts@1"})]


def test_link_to_deleted_set_shows_warning(saved_set):
    assert "no question set 99" in run_page("questions", set=99).warning[0].value
