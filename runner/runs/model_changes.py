"""Detect changes to a model file or its template since a previous run."""

import difflib
from functools import partial

from thinkworth.runner.findings import Finding
from thinkworth.runner.runs.metadata import ConfigurationMetadata


def detect_model_changes(
    old_metadata: ConfigurationMetadata, metadata: ConfigurationMetadata, run_id: int
) -> list[Finding]:
    """Compare `metadata` with `old_metadata`, which is from the run `run_id`."""
    consequence = f"A difference from run {run_id} may come from this and not from the configuration."
    create_note = partial(Finding, severity="note", consequence=consequence)
    findings = []
    if old_metadata.model_hash and metadata.model_hash and old_metadata.model_hash != metadata.model_hash:
        message = f"The model file has changed since run {run_id}."
        evidence = f"- sha256 {old_metadata.model_hash}\n+ sha256 {metadata.model_hash}"
        fix = "If the change was not meant, restore the earlier file."
        findings.append(create_note(code="model-changed", message=message, evidence=evidence, fix=fix))
    old_text, new_text = old_metadata.own_template_text, metadata.own_template_text
    if old_text is not None and new_text is not None and old_text != new_text:
        message = f"The model's template has changed since run {run_id}."
        lines = difflib.unified_diff(old_text.splitlines(), new_text.splitlines(), f"run {run_id}", "now", lineterm="")
        fix = "Run the two templates side by side to measure what the change does."
        findings.append(create_note(code="template-changed", message=message, evidence="\n".join(lines), fix=fix))
    return findings
