"""The template editor, across Back, a reload and a server restart."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import (
    CORRECT,
    WRONG,
    click_button,
    dismiss_dialog,
    has_unload_warning,
    import_replies,
    open_test_workspace,
    type_option,
    wait_until_idle,
    wait_until_stored,
)
from support.dashboard_process import fork_dashboard
from support.helpers import SHARED_DATA, needs_shared_data, open_operator_api, wait_until, write_stub_model

from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.templates.loader import load_teaching_templates
from thinkworth.runner.templates.template import CHATML

LONG_LOOP_TEMPLATE = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
SOUND = load_teaching_templates()["sound"].text


@pytest.fixture
def url(tab):
    with fork_dashboard(tab) as base_url:
        yield base_url


def edit_template(tab, text):
    tab.get_by_label("Template text").fill(text)
    tab.get_by_label("Template text").press("Control+Enter")


def test_unsafe_templates_are_rejected_without_blocking_other_tabs(tab, url):
    other_tab = tab.context.new_page()
    other_tab.goto(f"{url}/templates?show=teaching:+ignored-switch&conversation=plain&view=Diff")
    expect(other_tab.get_by_text("The two prompts are identical")).to_be_visible()
    other_tab.get_by_role("tab", name="Inspect").click()
    expect(other_tab.get_by_text("1 fault")).to_be_visible()
    tab.goto(f"{url}/templates?show=paste+your+own")

    edit_template(tab, LONG_LOOP_TEMPLATE)
    spinner = tab.get_by_text("Checking the template…")
    expect(spinner).to_be_visible()
    other_tab.get_by_role("tab", name="Diff").click()
    other_tab.get_by_text("The two prompts are identical").wait_for()
    assert spinner.is_visible(), "the other tab was blocked by LONG_LOOP_TEMPLATE"
    expect(tab.get_by_role("alert")).to_contain_text("CPU time limit of 2 seconds")
    for text, cause in (("{{ 'x' * 10**10 }}", "memory"), ("{{ messages.__class__.__mro__ }}", "__class__")):
        edit_template(tab, text)
        expect(tab.get_by_role("alert")).to_contain_text(re.compile(f"was rejected.*{cause}"))

    edit_template(tab, "<img src=x> **bold**\n" + CHATML.text)
    expect(tab.locator(".tw-prompt")).to_contain_text("<img src=x> **bold**↵")
    expect(tab.locator(".tw-prompt .special", has_text="<|im_end|>")).to_have_count(5)
    tab.get_by_label("Save as").fill("repaired")
    tab.get_by_role("button", name="Save and run").click()
    expect(tab.get_by_role("heading", name="New run")).to_be_visible()
    expect(tab.get_by_text("repaired v1", exact=True)).to_be_visible()


@needs_shared_data
def test_uploaded_templates_show_capability_differences(tab, url):
    tab.goto(f"{url}/templates?show=upload:+gone.jinja")
    expect(tab.get_by_text("This link names a template that is not here")).to_be_visible()
    names = ("qwen3.jinja", "qwen2_5.jinja", "Qwen-QwQ-32B.jinja")
    tab.locator("input[type=file]").set_input_files([SHARED_DATA / "templates" / name for name in names])
    expected = {
        "Thinking": ["switchable", "never", "always"],
        "Thinking switch": ["enable_thinking = false / true", "none", "none"],
        "Earlier reasoning": ["pruned", "kept only inside the content", "pruned"],
        "Reasoning in a tool loop": ["kept", "kept only inside the content", "dropped"],
        "Tool arguments as a JSON string": ["encoded once", "encoded twice", "encoded twice"],
        "Default system prompt": ["no", "yes", "no"],
    }
    for capability, values in expected.items():
        row = tab.locator("tr.differs", has=tab.get_by_text(capability, exact=True))
        expect(row.locator("td")).to_have_text(values)


@pytest.mark.soak
def test_template_draft_survives_restart_and_supports_save_run_rename_delete(tab, tmp_path):
    models = [write_stub_model(tmp_path / "first.gguf", CHATML.text), write_stub_model(tmp_path / "second.gguf", SOUND)]
    save_allowlist(Allowlist(models=list(map(str, models))))
    editor = tab.get_by_label("Template text").first
    edited_text, dialog_types = SOUND.replace("enable_thinking", "enable_thinkng"), []
    with open_test_workspace() as workspace:
        import_replies(workspace, {"off": [CORRECT], "on": [WRONG]})
    results_tab = tab.context.new_page()
    with fork_dashboard(tab) as url:
        results_tab.goto(f"{url}/results")
        click_button(results_tab, "Record decision")
        results_tab.get_by_label("Because").fill("Typed before the restart")
        type_option(results_tab, "We will use", "on")
        tab.goto(f"{url}/people")
        tab.get_by_role("link", name="Templates").click()
        type_option(tab, "Template", "model: second")
        expect(tab.get_by_text("The template inside the model's file.")).to_be_visible()
        wait_until_idle(tab)
        editor.fill("one\n" + "two " * 60 + "\n{% if broken = 1 %}")
        editor.press("Control+Enter")
        expect(tab.get_by_role("alert")).to_contain_text("(line 3) in `{% if broken = 1 %}`")
        line_numbers = tab.locator(".tw-line-numbers").first.locator("div")
        expect(line_numbers).to_have_count(3)
        assert line_numbers.nth(1).bounding_box()["height"] > 2 * line_numbers.nth(0).bounding_box()["height"]

        wait_until_stored(tab, "broken")
        editor.fill("typed, and not applied")
        assert dismiss_dialog(tab, "history.back()") == "confirm"
        tab.wait_for_url("**/templates*")
        expect(editor).to_have_value("typed, and not applied")
        editor.fill("one\ntwo\n{% if broken = 2 %}")
        editor.press("Control+Enter")
        wait_until_stored(tab, "broken = 2")
        editor.fill("typed, and not applied")
        tab.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
        tab.reload()
        expect(tab.get_by_role("alert")).to_contain_text("line 3")
        assert dialog_types == ["beforeunload"]
        wait_until_idle(tab)
        editor.fill(edited_text)
        editor.press("Control+Enter")
        wait_until_stored(tab, "enable_thinkng")
        tab.go_back()
        expect(tab.get_by_role("heading", name="People")).to_be_visible()
        assert has_unload_warning(tab)  # Closing the tab would discard the draft.
        tab.go_forward()
        expect(editor).to_have_value(edited_text)
        wait_until_idle(tab)
    with fork_dashboard(), open_operator_api() as api:
        tab.get_by_role("button", name="Save", exact=True).click()
        expect(tab.get_by_role("button", name="Rename")).to_be_visible()
        expect(editor).to_have_value(edited_text)
        record_button = results_tab.get_by_role("button", name="Record", exact=True)
        record_button.click()
        expect(results_tab.get_by_text("the dashboard restarted while this form was open")).to_be_visible()
        record_button.click()
        expect(results_tab.get_by_text('chose "on"')).to_contain_text("Typed before the restart")
        results_tab.close()
        expect(tab.get_by_text("Checked against model: second.")).to_be_visible()
        type_option(tab, "Template", "chatml")
        expect(tab.get_by_text("No faults")).to_be_visible()
        expect(tab.get_by_text("Checked against")).to_have_count(0)

        type_option(tab, "Template", "saved: second v1")
        click_button(tab, "Rename")
        tab.get_by_label("New name").fill("ours")
        click_button(tab, "Save name")
        tab.wait_for_url("**ours*")
        wait_until_idle(tab)
        tab.get_by_text("History", exact=True).click()
        expect(tab.get_by_text('Renamed from "second" to "ours".')).to_be_visible()
        expect(tab.get_by_text("Saved version 1.")).to_be_visible()
        with tab.expect_download() as download:
            click_button(tab, "Download")
        assert (download.value.suggested_filename, download.value.path().read_text()) == ("ours-v1.jinja", edited_text)

        click_button(tab, "Save and run")
        expect(tab.get_by_text("ours v1", exact=True)).to_be_visible()
        expect(tab.locator(".st-key-new_run_models")).to_contain_text("second")
        expect(tab.locator(".st-key-new_run_models")).not_to_contain_text("first")

        tab.goto(f"{url}/templates?show=saved:+ours+v1")
        click_button(tab, "Delete")
        click_button(tab, "Delete the template")
        wait_until(lambda: api.get("/templates").json() == [], 30)
        expect(editor).to_have_value(SOUND)
        assert dialog_types == ["beforeunload"]
