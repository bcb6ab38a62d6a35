"""Helpers for the tests of chat templates."""

from thinkworth.runner.templates.rendering.sandbox import open_sandbox, require_prompt


def edit_template(template, old_text, new_text):
    assert old_text in template.text
    return template.model_copy(update={"name": "edit", "text": template.text.replace(old_text, new_text)})


def render_prompt(template, body):
    with open_sandbox(template) as sandbox:
        return require_prompt(template, sandbox.render(body))
