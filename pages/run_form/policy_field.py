"""The form's routing policy: an uploaded file, or the policy of a run that the URL names."""

from typing import Any

import streamlit as st

from thinkworth.pages.results.policy_state import load_linked_fit
from thinkworth.pages.session import catch_user_errors
from thinkworth.runner.policy.router import parse_policy
from thinkworth.runner.policy.schema import MAX_FILE_SIZE


def render_policy_field() -> dict[str, Any]:
    """Return the `policy` setting. An invalid upload gives an invalid value, so that no run starts without it."""
    with catch_user_errors():
        if fit := load_linked_fit():
            is_included = st.toggle(f"Also measure the routing policy of run {fit.run_id}", True, "new_run_has_policy")
            return {"policy": fit.policy if is_included else None}
    with st.expander("Also measure a routing policy"):
        max_megabytes = MAX_FILE_SIZE // 1_000_000
        upload = st.file_uploader("Policy file", "json", key="new_run_policy", max_upload_size=max_megabytes)
        with catch_user_errors():
            return {"policy": parse_policy(upload.getvalue(), upload.name).document if upload else None}
    return {"policy": {}}
