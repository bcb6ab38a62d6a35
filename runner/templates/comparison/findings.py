"""Convert differences from a reference into findings: one per kind, with deduplicated diffs."""

import re
from collections.abc import Iterable

from pydantic import BaseModel

from thinkworth.runner.findings import Finding, Severity, sort_by_severity
from thinkworth.runner.templates.comparison.classifier import Difference
from thinkworth.runner.templates.comparison.prompt_diff import Hunk
from thinkworth.runner.templates.display import MAX_CHANGE_LENGTH, Change, diff_words, format_changes
from thinkworth.runner.templates.finding_specs import FINDING_SPECS, build_finding
from thinkworth.runner.templates.markers import CLOSER, OPENER

MAX_DIFFS_IN_EVIDENCE = 8
_CONTEXT_LENGTH = 32
_MAX_SEPARATE_CHANGES = 4
_MESSAGE_CONTEXT_LENGTH = 14
_MAX_MESSAGE_DIFF_LENGTH = 70
_GENERIC_KINDS = ("structure", "whitespace", "extra-thinking")
_ENCODING_KINDS = ("double-encoded", "python-literal", "html-escape")
_QUOTING = re.compile(r"""["'\\&]""")
_THINKING_BLOCK = re.compile(rf"\s*(?:{OPENER.pattern}).*(?:{CLOSER.pattern})\s*", re.DOTALL)


class DifferenceRecord(BaseModel, frozen=True):
    """One distinct difference from the reference."""

    code: str
    severity: Severity
    conversation: str  # The name of the first probe with this difference.
    conversation_count: int
    diff: str  # Formatted as [-reference-]{+template+}, with whitespace escaped.


def merge_differences(
    findings: list[Finding], differences: Iterable[Difference], reference_label: str
) -> tuple[list[Finding], list[DifferenceRecord]]:
    """Return `findings` extended with those for `differences`, and a record of each distinct difference.

    An existing fault with a difference's code has the diffs appended; an existing note with that code is replaced.
    """
    findings, records = list(findings), []
    for groups in _group_differences(_attribute_to_faults(_attribute_to_fixes(list(differences)))):
        new_records = list(map(_build_record, groups))
        records += new_records
        finding = _build_finding(groups, new_records, reference_label)
        if finding.code not in ("prompt-differs", "whitespace-differs"):
            matches = sort_by_severity(candidate for candidate in findings if candidate.code == finding.code)
            if matches and matches[0].severity == "fault":
                finding = matches[0].model_copy(update={"evidence": f"{matches[0].evidence}\n{finding.evidence}"})
                findings[findings.index(matches[0])] = finding
                continue
            findings = [candidate for candidate in findings if candidate.code != finding.code]
        findings.append(finding)
    return sort_by_severity(findings), records


def _get_text_key(difference: Difference) -> tuple[str, ...]:
    return (difference.hunk.removed, difference.hunk.added) if difference.hunk else (difference.detail,)


def _attribute_to_fixes(differences: list[Difference]) -> list[Difference]:
    """Reclassify a generic difference as "fixed" if it is a thinking block or JSON that a fix also changes."""
    fixes = [difference for difference in differences if difference.kind == "fixed"]
    fixes_reasoning = any(fix.detail in ("stale-reasoning-kept", "tool-loop-reasoning-dropped") for fix in fixes)
    reencoded_conversations = {fix.conversation for fix in fixes if fix.detail in _ENCODING_KINDS}

    def is_part_of_fix(difference: Difference) -> bool:
        if difference.kind not in _GENERIC_KINDS:
            return False
        changed_text = "".join(_get_text_key(difference))
        if fixes_reasoning and difference.hunk and difference.hunk.after and _THINKING_BLOCK.fullmatch(changed_text):
            return True
        return difference.conversation in reencoded_conversations and bool(_QUOTING.search(changed_text))

    return [diff._replace(kind="fixed") if is_part_of_fix(diff) else diff for diff in differences]


def _attribute_to_faults(differences: list[Difference]) -> list[Difference]:
    """Reclassify a generic difference as a specific fault if it occurs only in conversations with such a fault."""
    specific_diffs = [difference for difference in differences if difference.kind not in _GENERIC_KINDS]
    generic_diffs = [difference for difference in differences if difference.kind in _GENERIC_KINDS]
    faults = [difference for difference in specific_diffs if FINDING_SPECS[difference.kind].severity == "fault"]
    causes = {fault.conversation: fault.kind for fault in reversed(faults)}  # The first fault takes precedence.
    independent_keys = {_get_text_key(diff) for diff in differences if diff.conversation not in causes}
    return specific_diffs + [
        diff if _get_text_key(diff) in independent_keys else diff._replace(kind=causes[diff.conversation])
        for diff in generic_diffs
    ]


def _group_differences(differences: Iterable[Difference]) -> list[list[list[Difference]]]:
    """Group `differences` by kind, in the order of `FINDING_SPECS`, and then by changed text."""
    groups: dict[str, dict[tuple[str, ...], list[Difference]]] = {kind: {} for kind in FINDING_SPECS}
    for difference in differences:
        groups[difference.kind].setdefault(_get_text_key(difference), []).append(difference)
    return [list(text_groups.values()) for text_groups in groups.values() if text_groups]


def _build_record(differences: list[Difference]) -> DifferenceRecord:
    first_diff, spec = differences[0], FINDING_SPECS[differences[0].kind]
    prefixes = {"render-error": "Only the template fails", "fixed": "Only the reference fails"}
    prefix = prefixes.get(first_diff.kind, "The reference fails, and the template leaves out")
    return DifferenceRecord(
        code=spec.code or first_diff.kind,
        severity=spec.severity,
        conversation=first_diff.conversation,
        conversation_count=len({difference.conversation for difference in differences}),
        diff=_format_hunk(first_diff.hunk, _CONTEXT_LENGTH) if first_diff.hunk else f"{prefix}: {first_diff.detail}",
    )


def _build_finding(groups: list[list[Difference]], records: list[DifferenceRecord], reference_label: str) -> Finding:
    first_diff = groups[0][0]
    parts = dict.fromkeys(part for group in groups for part in group[0].detail.split(", ") if part)
    short_diff = _format_hunk(first_diff.hunk, _MESSAGE_CONTEXT_LENGTH) if first_diff.hunk else ""
    lines = ["[-Only in the reference-] {+Only in this template+}"] if any(group[0].hunk for group in groups) else []
    for record in records[:MAX_DIFFS_IN_EVIDENCE]:
        count_suffix = f" (and {record.conversation_count - 1} more)" if record.conversation_count > 1 else ""
        lines += [f"{record.conversation}{count_suffix}:", f"  {record.diff}"]
    if (hidden_count := len(records) - MAX_DIFFS_IN_EVIDENCE) > 0:
        lines.append(f"… and {hidden_count} more, which `thinkworth template check --json` lists.")
    message = FINDING_SPECS[first_diff.kind].message.format(
        reference=reference_label,
        detail=", ".join(parts) if first_diff.kind == "message-dropped" else first_diff.detail,
        diff=re.sub(rf"(?<=^.{{{_MAX_MESSAGE_DIFF_LENGTH}}}).+", "…", short_diff),
    )
    return build_finding(first_diff.kind, "\n".join(lines), message=message)


def _format_hunk(hunk: Hunk, context_length: int) -> str:
    prefix = "…" * (len(hunk.before) > context_length) + hunk.before[-context_length:]
    suffix = hunk.after[:context_length] + "…" * (len(hunk.after) > context_length)
    changes = diff_words(hunk.removed, hunk.added)
    # Many small changes in a short text, such as its quotes, are easier to read as one replacement.
    if len(changes) > _MAX_SEPARATE_CHANGES and max(len(hunk.removed), len(hunk.added)) <= MAX_CHANGE_LENGTH:
        changes = [Change(hunk.removed, "removed"), Change(hunk.added, "added")]
    return format_changes([Change(prefix, "same"), *changes, Change(suffix, "same")])
