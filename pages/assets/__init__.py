"""Stylesheets, scripts and images. Streamlit could publicly serve a directory named `static`."""

from pathlib import Path
from typing import Any

import streamlit as st

ASSET_DIRECTORY = Path(__file__).parent


def mount_script(name: str, **kwargs: Any) -> None:
    """Run `name`.js as a component without markup. style.css removes its container from the layout."""
    st.components.v2.component(name, js=(ASSET_DIRECTORY / f"{name}.js").read_text())(key=f"script_{name}", **kwargs)
