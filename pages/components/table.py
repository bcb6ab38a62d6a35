"""Sortable tables."""

import math
import sys
from collections.abc import Mapping, Sequence
from operator import attrgetter

import pandas as pd
import streamlit as st

from thinkworth.runner.formatting import UNKNOWN
from thinkworth.runner.verdict.reporting.tables import Figure

ROW_HEIGHT, HEADER_HEIGHT = 35, 38

pd.set_option("styler.render.max_elements", sys.maxsize)  # Streamlit rejects a larger Styler


class _GridNumber(float):
    """A cell that sorts by its value and, through a Styler, displays `text`."""

    text: str


def _to_cell(cell: str) -> _GridNumber | str:
    if not isinstance(cell, Figure):
        return cell
    number = _GridNumber(math.nan if cell.value is None else cell.value)
    number.text = str(cell)
    return number


def render_table(rows: list[dict[str, str]]) -> None:
    """Render `rows`. Columns of Figure cells sort numerically, and all others are plain text."""
    frame = pd.DataFrame([{name: _to_cell(cell) for name, cell in row.items()} for row in rows], dtype=object)
    numeric_columns = [name for name, cell in rows[0].items() if isinstance(cell, Figure)] if rows else []
    st.dataframe(
        # The formats of NumberColumn cannot express ">99%", a unit that varies, or an interval beside its estimate.
        frame.style.format(dict.fromkeys(numeric_columns, attrgetter("text"))),
        height="content" if len(rows) < 30 else "auto",
        hide_index=True,
        placeholder=UNKNOWN,
        column_config={name: st.column_config.NumberColumn() for name in numeric_columns},
    )


def select_row(
    rows: Sequence[Mapping[str, object]], key: str, max_visible_rows: int, widths: Mapping[str, int]
) -> int | None:
    """Render `rows` with column `widths` in pixels, and return the index of the row that was clicked, if any."""
    event = st.dataframe(
        pd.DataFrame(rows),
        hide_index=True,
        height=min(len(rows), max_visible_rows) * ROW_HEIGHT + HEADER_HEIGHT,
        row_height=ROW_HEIGHT,
        column_config={name: st.column_config.Column(width=width) for name, width in widths.items()},
        on_select="rerun",
        selection_mode="single-cell",
        key=key,
    )
    return next((row_index for row_index, _ in event["selection"].get("cells", ())), None)
