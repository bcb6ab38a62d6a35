"""Replay a logged request, changing only its model, its thinking switch and its transport fields."""

from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.policy.switch import THINKING_FIELDS, set_directive

_TRANSPORT_FIELDS = {
    "stream", "stream_options", "id_slot", "cache_prompt", "return_progress", "timings_per_token", "sse_ping_interval",
}  # fmt: skip
_CHOICE_COUNT_FIELDS = ("n", "n_cmpl")


def has_several_choices(request: RequestBody) -> bool:
    return any(request.get(name) not in (None, 1) for name in _CHOICE_COUNT_FIELDS)


def has_opposite_directive(request: RequestBody, mode: str) -> bool:
    return any(set_directive(message, mode) != message for message in request["messages"])


def prepare_request(request: RequestBody, mode: str) -> RequestBody:
    """Return `request` without the fields that the run sets, and with its thinking directives set to `mode`."""
    # Servers report usage for all choices together, so one choice is requested in order to measure its cost.
    removed_names = {"model", *_TRANSPORT_FIELDS, *THINKING_FIELDS, "chat_template_kwargs"}
    removed_names.update(_CHOICE_COUNT_FIELDS if has_several_choices(request) else ())
    body = {name: value for name, value in request.items() if name not in removed_names}
    if isinstance(arguments := request.get("chat_template_kwargs"), dict):
        body["chat_template_kwargs"] = {name: arguments[name] for name in arguments if name not in THINKING_FIELDS}
    return body | {"messages": [set_directive(message, mode) for message in request["messages"]]}


def add_switch(body: RequestBody, fields: RequestBody) -> RequestBody:
    """Add the model and the thinking switch in a configuration's `fields` to `body`."""
    body = body | {name: value for name, value in fields.items() if name == "model" or name in THINKING_FIELDS}
    if arguments := fields.get("chat_template_kwargs"):
        body["chat_template_kwargs"] = body.get("chat_template_kwargs", {}) | arguments
    return body
