"""A run's stored specification: all its inputs except the model files and the questions."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.policy.router import POLICY_MODE, parse_policy
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs import settings

MAX_CONFIGURATIONS = 64

Name = Annotated[str, Field(min_length=1, max_length=settings.MAX_NAME_LENGTH)]


class TemplateChoice(BaseModel, frozen=True, extra="forbid"):
    name: Name = settings.OWN_TEMPLATE
    source: str = "the model's own"
    text: str | None = None  # None selects the model's template


class Configuration(BaseModel, frozen=True, extra="forbid", revalidate_instances="always"):
    """A model, template, prompt and thinking mode. A configuration of imported replies has only `name`."""

    name: Name
    model: str | None = None  # a preset, absolute path or Hub repository; with `server`, its loaded model
    model_label: str | None = None  # a label that disambiguates servers with the same model name
    server: str | None = None
    replicas: tuple[str, ...] = ()  # equivalent servers that share the jobs
    flags: tuple[str, ...] = ()  # the operator's flags for a managed llama-server
    template: TemplateChoice | None = None
    thinking: str | None = None  # "off", "on", a budget in digits, or an effort level
    budget_message: str = settings.DEFAULT_BUDGET_MESSAGE
    system: str | None = None
    sampling: Sampling = Sampling()
    max_tokens: settings.MaxTokens | None = None
    variant: int = 0  # an index shared by configurations that differ only in mode, template, prompt or model
    prompt: Name | None = None  # the prompt variant's name; None if the run has only the default prompt
    layout: str | None = None  # the prompt variant's layout of the user turn
    response_format: dict[str, Any] | None = None  # replaces each question's `response_format`
    verbatim: bool = False
    # A policy file's text. The configuration is checked as thinking "on", and the policy sets each request's mode.
    policy: str | None = Field(default=None, exclude_if=lambda text: text is None)
    sweep: Literal["pending", "done"] | None = None  # whether a sweep has chosen the budgets of this "on" configuration
    stage: int = 0  # 0 for the run's original configurations, and n for those of its nth addition of budgets
    scorer: Name | None = None  # the name of the custom scorer that replaces the rules; equal in all of a run

    @field_validator("policy")
    @classmethod
    def _check_policy(cls, text: str | None) -> str | None:
        if text is not None:
            parse_policy(text)
        return text

    @property
    def mode(self) -> str | None:
        """The thinking mode that the analysis compares."""
        return POLICY_MODE if self.policy else self.thinking

    def get_logged_request(self, question: Question) -> dict[str, Any] | None:
        """Return the request to replay for `question`, or None if the request is built from its fields."""
        return question.request if self.verbatim else None

    def get_response_format(self, question: Question) -> dict[str, Any] | None:
        """Return the `response_format` that is sent with `question`."""
        if request := self.get_logged_request(question):
            return logged_format if isinstance(logged_format := request.get("response_format"), dict) else None
        return self.response_format or question.response_format

    @property
    def prompt_options(self) -> dict[str, Any]:
        """The prompt settings that are set. They are part of the fingerprint."""
        options = {"layout": self.layout, "response_format": self.response_format, "verbatim": self.verbatim}
        options["policy"] = self.policy and parse_policy(self.policy).digest
        return {name: value for name, value in options.items() if value}

    @property
    def shared_max_tokens(self) -> int | None:
        """The token limit of every request, or None if logged requests may have their own."""
        return None if self.verbatim else self.max_tokens

    @property
    def servers(self) -> tuple[str, ...]:
        return (self.server, *self.replicas) if self.server else ()

    @property
    def speed_key(self) -> tuple[object, ...]:
        """A key that is equal for configurations with the same time per token."""
        return self.model, self.server, self.flags

    @property
    def budget(self) -> int | None:
        return int(self.thinking) if self.thinking and self.thinking.isdecimal() else None


class RunSpec(settings.OperatorSettings, settings.RunSettings, frozen=True):
    name: Name
    configurations: Annotated[tuple[Configuration, ...], Field(min_length=1, max_length=MAX_CONFIGURATIONS)]
    set_id: int
    llama_server: str | None = None
    early_plot: bool = False  # the first block is small, and is answered before the others start
    min_stop_block: int = 0  # no category stops before this block, since earlier stages have answers up to it

    @property
    def scorer(self) -> str | None:
        """The name of the run's custom scorer, or None if the built-in rules score it."""
        return self.configurations[0].scorer

    @property
    def has_imported_replies(self) -> bool:
        return self.configurations[0].model is None

    @property
    def servers(self) -> set[str]:
        """The URL of every attached server, including the judge's."""
        urls = {url for configuration in self.configurations for url in configuration.servers}
        return urls | {self.judge_server} if self.judge_server else urls

    @property
    def answers_per_question(self) -> int:
        return len(self.configurations) * self.repeats

    @property
    def pending_sweep_positions(self) -> list[int]:
        return [position for position, entry in enumerate(self.configurations) if entry.sweep == "pending"]

    @property
    def has_stopping_rule(self) -> bool:
        return self.until_decided or self.max_expected_loss is not None

    @property
    def can_stop_early(self) -> bool:
        return self.has_stopping_rule or self.time_limit_s is not None

    @model_validator(mode="after")
    def _check_configurations(self) -> Self:
        if self.has_stopping_rule and len(self.configurations) < 2:
            setting = "until_decided" if self.until_decided else "max_expected_loss"
            raise ValueError(f"{setting} needs two configurations or more (got 1); add another")
        names = [configuration.name for configuration in self.configurations]
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"two configurations have the name {duplicates[0]!r}; give each a unique name")
        if len({configuration.scorer for configuration in self.configurations}) > 1:
            raise ValueError("all configurations must have the same scorer")
        if self.baseline is not None and self.baseline not in names:
            raise ValueError(f"the baseline {self.baseline!r} is not a configuration; choose from: {'; '.join(names)}")
        return self
