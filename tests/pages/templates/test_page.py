"""The Templates page."""

import re

import pytest
from support.pages import find_button, run_page

from thinkworth.pages import session
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.service.templates.saved import NewTemplate
from thinkworth.runner.templates.loader import load_teaching_templates

SOUND = load_teaching_templates()["sound"].text


@pytest.fixture
def page(tmp_path):
    save_allowlist(Allowlist(models=[str(tmp_path / "gone.gguf")]))
    return run_page("templates")


def get_html(page):
    assert not page.exception
    return "\n".join(element.proto.body for element in page.get("html"))


def get_badge_text(page):
    return " ".join(element.value for element in page.markdown if "-badge[" in element.value)


def test_edit_is_checked_against_original_preserved_and_saved(page):
    assert "The rolling checkpoint saves about" in get_html(page)
    invalid_text = SOUND.replace("enable_thinking", "enable_thinkng")
    page.text_area[0].set_value(invalid_text).run()
    assert "Checked against teaching: sound" in get_html(page)
    page.selectbox(key="show").select("chatml").run()
    page.selectbox(key="show").select("teaching: sound").run()
    assert page.text_area[0].value == invalid_text
    find_button(page, "Save").click().run()
    assert page.selectbox(key="show").value == "saved: sound v1"
    assert [version.text for version in session.get_workspace().templates.list_versions()] == [invalid_text]


def test_invalid_conversation_shows_error_and_can_be_discarded(page):
    page.text_area[1].set_value('[{"role": "user"').run()
    assert "is not JSON" in page.error[0].value and "role" in page.error[0].value.partition("Give")[0]
    page.button(key="discard_Conversation as JSON").click().run()
    assert not page.error
    assert "How many bags" in get_html(page)


def test_draft_of_deleted_template_is_kept_and_stale_save_is_ignored(page):
    templates = session.get_workspace().templates
    for name in ("edited", "unedited"):
        templates.save_template(NewTemplate(name=name, text=SOUND))
    page.run().selectbox(key="show").select("saved: edited v1").run()
    page.text_area[0].set_value(f"{SOUND} ").run()
    page.selectbox(key="show").select("saved: unedited v1").run()
    for name in ("edited", "unedited"):
        templates.delete_template(name)
    page.query_params["show"] = "saved: unedited v1"  # simulates the browser's URL update
    find_button(page, "Save").click().run()
    assert templates.list_versions() == [] and "not here" in page.warning[0].value
    page.button(key="open_saved: edited v1").click().run()
    find_button(page, "Save").click().run()
    assert [(version.name, version.text) for version in templates.list_versions()] == [("recovered", f"{SOUND} ")]


@pytest.mark.parametrize(
    ("condition", "against", "expected_badge"),
    [
        ("tools", "automatic", "1 fault"),
        ("tools", "nothing", "Fails on some conversations"),
        ("'Why?' in messages[0].content", "nothing", "No prompt for this conversation"),
    ],
)
def test_no_faults_badge_is_hidden_on_render_error(page, condition, against, expected_badge):
    assert "No faults" in get_badge_text(page)
    page.selectbox(key="against").select(against)
    page.text_area[0].set_value(f"{{{{ raise_exception('rejected') if {condition} }}}}{SOUND}")
    page.text_area[1].set_value('[{"role": "user", "content": "Why?"}]').run()
    assert expected_badge in get_badge_text(page) and "No faults" not in get_badge_text(page)


def test_missing_model_shows_setup_advice(page):
    page.selectbox(key="show").select("model: gone").run()
    assert "ask the operator to fetch it" in page.error[0].value


def test_diff_against_other_template_keeps_conversation_and_mode(page):
    page.session_state["view"] = "Diff"
    assert re.search('<ins class="added">[^<]*/think&gt;', get_html(page.run()))
    page.session_state["view"] = "Diff"
    page.selectbox(key="other").select("teaching: no-end-marker").run()
    assert "only in teaching: no-end-marker, multi-turn, thinking on" in get_html(page)
    assert '<del class="removed">&lt;|im_end|&gt;' in get_html(page)
