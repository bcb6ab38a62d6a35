"""Forms for a run's criteria, baseline and decision, with optimistic concurrency control."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import streamlit as st

from thinkworth.pages.session import can_edit, get_workspace
from thinkworth.pages.text import render_error, render_warning
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.decisions import Baseline, TeamDecision, compute_version
from thinkworth.runner.verdict.inputs import Criteria


def render_toolbar(report: Report) -> None:
    if not can_edit():
        return
    criteria_forms = {"criteria": _render_criteria_form, "baseline": _render_baseline_form}
    _render_popover(report, "Set what is worth it", "tune", criteria_forms)
    _render_popover(report, "Record decision", "gavel", {"decision": _render_decision_form})


def _render_popover(report: Report, label: str, icon: str, forms: Mapping[str, Callable[[Report, str], None]]) -> None:
    keys = [f"{name}_{report.run.id}" for name in forms]
    if (popover := st.popover(label, icon=f":material/{icon}:", key=f"{keys[0]}_popover", on_change="rerun")).open:
        with popover, st.container(width=380):  # A fixed width stops warnings resizing the form.
            for key, render_form in zip(keys, forms.values(), strict=True):
                render_form(report, key)
    else:
        for key in keys:
            st.session_state.pop(f"{key}_version", None)
            st.session_state[f"{key}_was_closed"] = True


def _load_form(key: str, version: str, values: dict[str, Any]) -> None:
    """Initialize the fields when the form opens. A widget default would reappear when its field is cleared."""
    if f"{key}_version" not in st.session_state and f"{key}_was_closed" not in st.session_state:
        # The form was opened before a server restart. The browser retains the values, but the version is lost.
        st.session_state.update({f"{key}_version": None, f"{key}_was_closed": False})
    if f"{key}_version" not in st.session_state:
        st.session_state[f"{key}_version"] = version
        st.session_state.update({f"{key}_{name}": value for name, value in values.items()})


def _submit_form(key: str, current_version: str, write: Callable[[str], None]) -> None:
    """Call `write` with the version loaded by the form. After a conflict, a second submit overwrites."""
    if st.session_state[f"{key}_version"] is None:
        st.session_state[f"{key}_version"] = current_version
        render_error("Nothing was saved: the dashboard restarted while this form was open. Check it, and submit again.")
        return
    try:
        write(st.session_state[f"{key}_version"])
    except ConflictError as error:
        st.session_state[f"{key}_version"] = current_version
        render_error(f"{error} Submit again to replace it.")
    except UserError as error:
        render_error(str(error))
    else:
        del st.session_state[f"{key}_version"]
        st.rerun()


def _format_latency_label(spec: RunSpec) -> str:
    load = f"for {spec.users} users" if (spec.users or 1) > 1 else "for one user"
    return f"p95 wait limit (seconds) {'as given in the file' if spec.has_imported_replies else load}"


def _render_criteria_form(report: Report, key: str) -> None:
    def render_field(name: str, label: str, low: float, high: float | None, step: float, hint: str) -> float | None:
        return st.number_input(label, low, high, None, step, "%g", placeholder=hint, key=f"{key}_{name}")

    values, version = dict(report.spec.criteria), compute_version(report.spec.criteria)
    percentages = {name: values[name] and round(values[name] * 100, 6) for name in ("margin", "accuracy_floor")}
    _load_form(key, version, values | percentages)
    with st.form(key, border=False):
        default_margin = Criteria().margin
        margin = render_field("margin", "Gain worth paying for (points)", 0.0, 99.0, 1.0, f"{default_margin * 100:g}")
        max_latency = render_field("longest_wait_s", _format_latency_label(report.spec), 0.01, None, 5.0, "Any")
        min_accuracy = render_field("accuracy_floor", "Lowest acceptable accuracy (%)", 0.01, 100.0, 5.0, "Any")
        price = render_field("hourly_price", "Price of a machine-hour", 0.0, None, 0.1, "None")
        is_limit = st.toggle("The token cap is a real limit for us", key=f"{key}_cap_is_limit")
        if st.form_submit_button("Apply for everyone", type="primary", key=f"{key}_submit"):
            criteria = Criteria(
                margin=default_margin if margin is None else margin / 100,
                longest_wait_s=max_latency,
                accuracy_floor=min_accuracy and min_accuracy / 100,
                cap_is_limit=is_limit,
                hourly_price=price,
            )
            _submit_form(key, version, partial(get_workspace().decisions.set_criteria, report.run.id, criteria))


def _render_baseline_form(report: Report, key: str) -> None:
    if len(report.configurations) < 2:
        return
    labels = {"": "Automatic pairing"} | {result.name: result.label for result in report.configurations}
    version = compute_version(Baseline(configuration=report.spec.baseline))
    _load_form(key, version, {"configuration": report.spec.baseline or ""})
    with st.form(key):
        hint = "Every other configuration is compared with it. Automatic pairing changes one setting at a time."
        selected_name = st.selectbox(
            "Baseline", labels, format_func=labels.__getitem__, help=hint, key=f"{key}_configuration"
        )
        if st.form_submit_button("Set the baseline for everyone", key=f"{key}_submit"):
            baseline = Baseline(configuration=selected_name or None)
            _submit_form(key, version, partial(get_workspace().decisions.set_baseline, report.run.id, baseline))


def _render_decision_form(report: Report, key: str) -> None:
    names, old_decision = [result.name for result in report.configurations], report.decision
    initial_name = old_decision.configuration if old_decision else report.recommended or names[0]
    version = compute_version(old_decision)
    _load_form(key, version, {"configuration": initial_name, "note": old_decision.note if old_decision else ""})
    # The selectbox is outside the form, so that the warning updates before submission.
    labels = {result.name: result.label for result in report.configurations}
    selected_name = st.selectbox("We will use", names, format_func=labels.__getitem__, key=f"{key}_configuration")
    findings = report.configurations[names.index(selected_name)].findings
    faults = [finding.message for finding in findings if finding.severity == "fault"]
    with st.container():  # This container always renders, so the form retains its element index and unsent text
        if faults:
            render_warning(" ".join(["This configuration has a fault.", *faults]))
    with st.form(key, border=False):
        note = st.text_area("Because", max_chars=5000, key=f"{key}_note")
        if st.form_submit_button("Record anyway" if faults else "Record", type="primary", key=f"{key}_submit"):
            decision = TeamDecision(configuration=selected_name, note=note.strip())
            _submit_form(key, version, partial(get_workspace().decisions.record_decision, report.run.id, decision))
