"""The policy that the Results page shows. Its options are in the URL, so a link or a reload shows the same policy."""

from contextlib import suppress

import streamlit as st

from thinkworth.pages.session import get_workspace
from thinkworth.runner.policy.models import FitOptions, PolicyFit
from thinkworth.runner.runs.spec import RunSpec

POLICY_PARAMETER = "policy"  # its value is RUN_MAXLOSS_POSITION, where POSITION is a configuration's


def format_policy_link(run_id: int, spec: RunSpec, options: FitOptions) -> str:
    names = [configuration.name for configuration in spec.configurations]
    return f"{run_id}_{options.max_loss:g}_{names.index(options.configuration) if options.configuration else ''}"


def get_linked_options(run_id: int | None = None) -> tuple[int, FitOptions] | None:
    """Return the run and the options in the URL, or None if they are absent, malformed or not for `run_id`."""
    with suppress(ValueError, IndexError):
        run_text, max_loss, position = st.query_params.get(POLICY_PARAMETER, "").split("_")
        if run_id in (None, linked_id := int(run_text[:18])):
            name = get_workspace().runs.get_spec(linked_id).configurations[int(position)].name if position else None
            return linked_id, FitOptions(max_loss=float(max_loss), configuration=name)
    return None


def load_linked_fit(run_id: int | None = None) -> PolicyFit | None:
    if (link := get_linked_options(run_id)) is None:
        return None
    with st.spinner("Fitting the policy"):
        return get_workspace().policies.fit_policy(*link)
