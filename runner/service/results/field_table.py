"""The table of results by field, for the dashboard, the terminal and the HTML report."""

from thinkworth.runner.formatting import UNKNOWN, format_bounds, format_percent
from thinkworth.runner.service.results.field_models import FieldAccuracy, FieldAnalysis, FieldGain
from thinkworth.runner.verdict.reporting.tables import Figure, create_figure

FIELD_TABLE_CAPTION = (
    "Each field's accuracy by the rules, and its gain in points. The 95% intervals in brackets hold for all fields "
    "together, and allow for ungraded fields and failed requests going either way. An unparseable, cut-off or empty "
    "reply is wrong in every field."
)


def build_field_table(analysis: FieldAnalysis) -> list[dict[str, str]]:
    """Return a row for schema validity, if the run has a response schema, and one for each field."""
    results = [("Schema validity", analysis.schema_validity)] if analysis.schema_validity else []
    results += analysis.by_path.items()
    names = dict.fromkeys(name for _, result in results for name in result.configurations)
    pairs = dict.fromkeys((gain.baseline, gain.candidate) for _, result in results for gain in result.gains)
    rows = []
    for label, result in results:
        gains = {(gain.baseline, gain.candidate): gain for gain in result.gains}
        row: dict[str, str] = {name: _format_accuracy(result.configurations.get(name)) for name in names}
        for pair in pairs:
            row["Gain" if len(pairs) == 1 else "Gain: {} → {}".format(*pair)] = _format_gain(gains.get(pair))
        answer_count = max(accuracy.answered for accuracy in result.configurations.values())
        rows.append({"Field": label, "Answers": create_figure(answer_count)} | row)
    return rows


def _format_accuracy(result: FieldAccuracy | None) -> Figure:
    if result is None:
        return create_figure(None)
    text = format_percent(result.accuracy)
    if result.ungraded:
        ungraded_text = f"{format_percent(result.ungraded / result.answered)} ungraded"
        text = f"{text} ({ungraded_text})" if result.accuracy else ungraded_text
    return create_figure(result.accuracy, text)


def _format_gain(result: FieldGain | None) -> Figure:
    if result is None or result.gain is None:
        return create_figure(0, "Ungraded") if result else create_figure(None, UNKNOWN)
    gain, (low, high) = round(100 * result.gain), format_bounds(result.low, result.high)
    suffix = "" if result.effect == "unclear" else f", {result.effect}"
    return create_figure(result.gain, f"{gain:{'+' if gain else ''}} ({low} to {high}){suffix}")
