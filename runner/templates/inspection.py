"""Check or render the template at a location. A server URL renders remotely; any other location renders locally."""

from typing import Any, NamedTuple

from thinkworth.runner.findings import Finding
from thinkworth.runner.templates.checks.configuration import apply_mode
from thinkworth.runner.templates.checks.content import build_render_error
from thinkworth.runner.templates.checks.report import TemplateReport, check_template
from thinkworth.runner.templates.loader import is_url, load_template
from thinkworth.runner.templates.probes import Body
from thinkworth.runner.templates.rendering.sandbox import TemplateCompileError, open_sandbox, require_prompt
from thinkworth.runner.templates.template import Template


class PromptPreview(NamedTuple):
    """A rendered prompt, with its template and template arguments."""

    prompt: str
    arguments: dict[str, Any]
    template: Template
    report: TemplateReport
    difference: Finding | None  # Set if the server's prompt differs from the local rendering.


def check_location(location: str, against: str | None = None) -> TemplateReport:
    """Check the template at `location`. Invalid Jinja is a fault in `location`, but a UserError in `against`."""
    reference = load_template(against) if against else None
    if is_url(location):
        from thinkworth.runner.templates.checks.server import check_server
        from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer

        return check_server(ServerRenderer.from_url(location), against=reference)
    template = load_template(location)
    try:
        return check_template(template, against=reference)
    except TemplateCompileError as error:
        if error.template.hash != template.hash:
            raise
        finding = build_render_error("every conversation", f"it is not valid Jinja: {error.cause}", "fault")
        return TemplateReport(name=template.name, hash=template.hash, thinking="unknown", findings=[finding])


def preview_location(location: str, body: Body, mode: str | None) -> PromptPreview:
    """Render `body` in the thinking mode `mode`, or with only its own arguments if `mode` is None."""
    if is_url(location):
        from thinkworth.runner.templates.checks.server import check_server, compare_with_server
        from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer

        server = ServerRenderer.from_url(location)
        template, report = server.template, check_server(server)
    else:
        server, template = None, load_template(location)
        report = check_template(template)
    body = apply_mode(body, report, mode)
    with open_sandbox(template) as sandbox:
        rendering = (server or sandbox).render(body)
        prompt = require_prompt(template, rendering)
        finding = compare_with_server(sandbox, body, rendering, "this conversation") if server else None
    return PromptPreview(prompt, body.get("chat_template_kwargs", {}), template, report, finding)
