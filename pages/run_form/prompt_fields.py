"""The form's system prompt, response schema and user-defined prompt variants."""

from itertools import product, starmap
from typing import Any

import streamlit as st

from thinkworth.pages.run_form.inputs import render_input
from thinkworth.pages.text import escape_markdown
from thinkworth.runner.runs.layouts import list_variable_names
from thinkworth.runner.runs.settings import MAX_PROMPT_NAME_LENGTH

MAX_CUSTOM_PROMPTS = 8
_LAYOUT_EXAMPLE = "{{ context }}\nCustomer: {{ question }}\n{{ answer_instruction }}"
# The label and placeholder of each text area in a prompt's row.
_TEXT_FIELDS = {"layout": ("Layout", _LAYOUT_EXAMPLE), "system": ("Its own system prompt", "The one above")}


def render_prompt_fields(columns: tuple[str, ...], *, disabled: bool) -> dict[str, Any]:
    """Return `system`, the `response_schema` as text, and the user-defined `prompts`."""
    system_column, schema_column = st.columns(2)
    with system_column:
        system = render_input(st.text_area, "system", "System prompt", placeholder="None", value="", disabled=disabled)
    with schema_column:
        options: dict[str, Any] = {"placeholder": "None, or a JSON Schema", "value": "", "disabled": disabled}
        schema = render_input(st.text_area, "response_schema", "Response schema", **options)
    st.caption(
        "A prompt of your own is compared with those chosen above. Its layout is an instruction that follows the "
        f"question, or Jinja with these variables: {escape_markdown(', '.join(list_variable_names(columns)))}."
    )
    prompts = []
    for index in range(MAX_CUSTOM_PROMPTS):
        later_keys = starmap(_get_key, product(_TEXT_FIELDS, range(index + 1, MAX_CUSTOM_PROMPTS)))
        if prompt := _render_custom_prompt(index, disabled):
            prompts.append(prompt)
        elif not any(map(st.session_state.get, later_keys)):
            break
    texts = {name: (text or "").strip() for name, text in (system | schema).items()}
    return texts | {"prompts": [] if disabled else prompts}


def _get_key(field: str, index: int) -> str:
    return f"new_run_prompt_{field}_{index}"


def _render_custom_prompt(index: int, disabled: bool) -> dict[str, str | None] | None:
    """Return the prompt in row `index`, or None if the row is empty."""
    name_column, *text_columns = st.columns([1, 3, 2])
    default_name = f"custom {index + 1}" if index else "custom"
    options: dict[str, Any] = {"max_chars": MAX_PROMPT_NAME_LENGTH, "placeholder": default_name, "disabled": disabled}
    name = name_column.text_input("Prompt's name", key=_get_key("name", index), **options)
    texts = {
        field: column.text_area(label, key=_get_key(field, index), placeholder=example, disabled=disabled).strip()
        for column, (field, (label, example)) in zip(text_columns, _TEXT_FIELDS.items(), strict=True)
    }
    if not any(texts.values()):
        return None
    return {"name": name.strip() or default_name} | {field: text or None for field, text in texts.items()}
