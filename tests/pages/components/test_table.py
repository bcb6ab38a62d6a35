"""Sortable tables."""

import json

import pyarrow
from streamlit.testing.v1 import AppTest


def render_script():
    from thinkworth.pages.components.table import render_table
    from thinkworth.runner.formatting import format_duration
    from thinkworth.runner.verdict.reporting.tables import create_figure

    latencies = {"<img src=x>": 9, "a & b {0}": 600, "007": None}
    render_table([{"<b>": name, "Wait": create_figure(value, format_duration)} for name, value in latencies.items()])
    render_table([])


def test_figures_are_numbers_and_other_cells_are_exact_text():
    table, empty_table = AppTest.from_function(render_script, default_timeout=60).run().dataframe
    names = ["<img src=x>", "a & b {0}", "007"]
    assert table.value.fillna(-1).to_dict("list") == {"<b>": names, "Wait": [9, 600, -1]}
    display_values = pyarrow.ipc.open_stream(table.proto.arrow_data.styler.display_values).read_pandas()
    assert display_values.to_dict("list") == {"<b>": names, "Wait": ["9.0 s", "10 min", "–"]}
    assert json.loads(table.proto.columns)["Wait"]["type_config"]["type"] == "number"
    assert empty_table.value.empty
