"""Check a running server's template, treating the server's rendering as authoritative."""

from collections.abc import Iterator

from thinkworth.runner.findings import Finding, sort_by_severity
from thinkworth.runner.templates.analysis.history import compute_checkpoint_saving
from thinkworth.runner.templates.analysis.profile import build_profile, get_profile
from thinkworth.runner.templates.analysis.thinking_switch import ThinkingSwitch
from thinkworth.runner.templates.checks.content import build_no_template
from thinkworth.runner.templates.checks.report import TemplateReport, build_report, get_reference_profile
from thinkworth.runner.templates.display import summarize_diff
from thinkworth.runner.templates.probes import PROBES, Body
from thinkworth.runner.templates.rendering.sandbox import Rendering, Sandbox, open_sandbox, reuse_sandboxes
from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer
from thinkworth.runner.templates.rendering.server_transforms import explain_difference
from thinkworth.runner.templates.template import CHATML, Template
from thinkworth.runner.templates.transforms import merge_arguments


@reuse_sandboxes()
def check_server(server: ServerRenderer, *, against: Template | None = None) -> TemplateReport:
    with open_sandbox(server.template) as sandbox:
        profile = build_profile(sandbox, server.render)
        notes = list(_check_server_probes(sandbox, server, profile.switch))
    chatml_profile = get_profile(CHATML)
    if profile.renderings == chatml_profile.renderings and profile.thinking_off == chatml_profile.thinking_off:
        message = "This is plain ChatML, which is also what a model with no template gets."
        notes.append(build_no_template(message, "note"))
    vocabulary = server.fetch_vocabulary(profile.markers)
    report = build_report(profile, get_reference_profile(server.template, against), vocabulary)
    checkpoint = report.checkpoint and compute_checkpoint_saving(
        PROBES["multi-turn"], profile.renderings["multi-turn"].prompt, server.count_tokens
    )
    findings = sort_by_severity([*report.findings, *notes])
    return report.model_copy(update={"findings": findings, "checkpoint": checkpoint})


def compare_with_server(sandbox: Sandbox, body: Body, server_rendering: Rendering, probe_label: str) -> Finding | None:
    """Return a finding if the local rendering of `body` differs from `server_rendering`."""
    rendering = sandbox.render(body)
    if rendering == server_rendering or (rendering.error and server_rendering.error):
        return None
    causes = None if server_rendering.error else explain_difference(sandbox, body, server_rendering.prompt)
    if error := rendering.error or server_rendering.error:
        evidence = f"Only the {'local' if rendering.error else 'server'} rendering fails: {error}"
    else:
        evidence = f"The server's prompt has {summarize_diff(rendering.prompt, server_rendering.prompt)}."
    return Finding(
        code="server-renders-differently",
        severity="note",
        message=f"The server renders {probe_label} differently from plain Jinja"
        + (f": it {' and '.join(causes)}." if causes else ", for no known reason."),
        evidence=evidence,
        consequence="The model receives the server's prompt, which another engine would not build.",
        fix="Trust the server's prompt for this deployment, and measure again if you change engine.",
    )


def _check_server_probes(sandbox: Sandbox, server: ServerRenderer, switch: ThinkingSwitch) -> Iterator[Finding]:
    """Yield one finding per distinct difference, labelled with the first probe that has it."""
    reported_evidence = set()
    for name, probe in PROBES.items():
        for mode in ("on", "off"):
            body = merge_arguments(probe, switch.build_arguments(on=mode == "on"))
            label = f"the {name} conversation with thinking {mode}"
            finding = compare_with_server(sandbox, body, server.render(body), label)
            if finding and finding.evidence not in reported_evidence:
                reported_evidence.add(finding.evidence)
                yield finding
