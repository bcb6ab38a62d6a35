"""Results by field for a run with structured answers. Accuracies and gains are fractions."""

from typing import Literal

from thinkworth.runner.verdict.models import Record

Effect = Literal["helps", "hurts", "unclear", "ungraded"]


class FieldAccuracy(Record):
    answered: int  # the number of answers that should have the field
    accuracy: float  # an ungraded field counts as not correct
    ungraded: int  # the number of answers in which the field's outcome is `review`


class FieldGain(Record):
    baseline: str
    candidate: str
    gain: float | None  # None if `effect` is "ungraded"
    low: float  # the interval is simultaneous over fields and pairs, and covers ungraded fields and failed requests
    high: float
    effect: Effect  # the effect of using `candidate`


class FieldResult(Record):
    configurations: dict[str, FieldAccuracy]  # by configuration name
    gains: list[FieldGain]


class FieldAnalysis(Record):
    schema_validity: FieldResult | None  # its `accuracy` is the validity rate; None without a response schema
    by_path: dict[str, FieldResult]
    omitted_count: int  # the number of rarer fields that `by_path` omits
    summary: str
