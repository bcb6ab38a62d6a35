"""The badge of a choice's level."""

import streamlit as st

from thinkworth.pages.text import BadgeColor
from thinkworth.runner.verdict.models import Level

# The colours and icons match the scale in summary.css.jinja.
BADGES: dict[Level, tuple[BadgeColor, str]] = {
    "too_early": ("orange", "radio_button_unchecked"),
    "safe": ("blue", "contrast"),
    "proven": ("green", "check_circle"),
}


def render_level_badge(level: Level, label: str) -> None:
    color, icon = BADGES[level]
    st.badge(label, color=color, icon=f":material/{icon}:")
