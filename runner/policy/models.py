"""The result of fitting a policy. Every figure is measured on held-out passages, and every share is from 0 to 1."""

from typing import Any, Literal

from pydantic import BaseModel, Field

DEFAULT_MAX_LOSS = 0.02
DEFAULT_REQUEST_COUNT = 1000
PRIVACY_NOTICE = "The policy file may hold words from your questions. Share it as you would share them."


class FitOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    max_loss: float = Field(default=DEFAULT_MAX_LOSS, gt=0, le=0.5, description="The accuracy that may be lost.")
    configuration: str | None = Field(
        default=None, description="Selects the model, template and prompt, if the run has several."
    )
    request_count: int = Field(
        default=DEFAULT_REQUEST_COUNT, ge=1, le=10**9, description="The fresh requests to predict the tokens of."
    )


class Interval(BaseModel, frozen=True):
    value: float
    low: float
    high: float


class TokenStatistics(BaseModel, frozen=True):
    """The statistics that give a prediction interval for the mean tokens of any number of fresh requests."""

    mean: float
    mean_variance: float  # the variance of `mean` as an estimate
    request_variance: float  # the variance of one request's tokens, including the design effect of passages
    degrees_of_freedom: float


class Prediction(BaseModel, frozen=True):
    """The expected result of a policy or a fixed setting, against the reference configuration."""

    accuracy: float
    tokens: float  # mean completion tokens per request
    saving: Interval  # the share of the reference's tokens that is saved, with a 95% interval
    loss: Interval  # the accuracy that is lost; each end is a one-sided 95% bound
    is_within_max_loss: bool
    shares: dict[str, float]  # the share of requests by configuration name


class CurvePoint(BaseModel, frozen=True):
    """The result of routing at one threshold."""

    accuracy: float
    random_accuracy: float  # the accuracy of the best random routing with the same tokens
    tokens: float
    wait_median_s: float | None
    wait_p95_s: float | None
    is_chosen: bool


class PolicyFit(BaseModel, frozen=True):
    run_id: int
    options: FitOptions
    recommendation: Literal["policy", "fixed"]  # with "fixed", `policy` routes every request to `best_fixed`
    beats_random: bool  # whether the recommendation is significantly more accurate than random routing at equal cost
    headline: str
    summary: str
    warnings: list[str]
    question_count: int
    passage_count: int
    reference: str  # the configuration with the most thinking
    best_fixed: str  # the cheapest configuration within `max_loss`, or else the most accurate
    prediction: Prediction  # of `policy`
    fresh_tokens: Interval  # 95% prediction interval for the mean tokens of `options.request_count` fresh requests
    advantage: Interval | None  # accuracy over random routing; None if no threshold saves tokens within `max_loss`
    fixed: dict[str, Prediction]
    curve: list[CurvePoint]
    examples: dict[str, list[str]]  # fitted questions by the configuration that `policy` routes them to
    policy: dict[str, Any]  # the policy file's contents
