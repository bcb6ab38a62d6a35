"""Number formatting shared by the terminal, the dashboard and reports."""

UNKNOWN = "–"
_MIN_ROUNDED_WIDTH = 3  # points; a narrower interval has decimals

OUTCOME_LABELS = {
    "correct": "Correct",
    "wrong": "Wrong",
    "review": "To review",
    "cut_off": "Cut off",
    "no_answer": "No answer",
    "error": "Error",
}


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage, without rounding to 0% or 100%."""
    if fraction is None:
        return UNKNOWN
    return ">99%" if 0.995 <= fraction < 1 else "<1%" if 0 < fraction <= 0.005 else f"{fraction:.0%}"


def format_bounds(low: float, high: float, *, signed: bool = False) -> tuple[str, str]:
    """Format an interval's fractions as percentage points, with enough decimals that it does not look narrower."""
    width = 100 * (high - low)
    decimal_count = 0 if width >= _MIN_ROUNDED_WIDTH or width <= 0 else 1 if width >= _MIN_ROUNDED_WIDTH / 10 else 2

    def format_bound(bound: float) -> str:
        points = round(100 * bound, decimal_count)
        return f"{points:{'+' if signed and points else ''}zg}"

    return format_bound(low), format_bound(high)


def format_interval(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None or high is None else "{}–{}%".format(*format_bounds(low, high))


def format_decimal(number: float | None) -> str:
    """Format `number` with two decimals, or two significant digits below 0.1."""
    return UNKNOWN if number is None else f"{number:,.2f}" if number >= 0.1 else f"{number:.2g}"


def format_integer(number: float | None) -> str:
    return UNKNOWN if number is None else f"{number:,.0f}"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 100:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes / 60:,.{1 if minutes < 600 else 0}f} h"


def format_latency(seconds: float | None) -> str:
    """Format `seconds` in the unit of the latency limit, so that the two can be compared."""
    return format_duration(seconds) if seconds is None or seconds < 100 else f"{seconds:,.0f} s"


def format_count(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
