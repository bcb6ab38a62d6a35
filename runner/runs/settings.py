"""The single declaration of each run setting's type, default, bounds and help text.

`Grid`, `RunSpec`, the API's `RunRequest` and the TOML file's `FileSettings` inherit these fields. The command line's
options and the New run form's widgets are generated from them.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Discriminator, Field, Tag

from thinkworth.runner.llama.models.presets import DEFAULT_MODEL
from thinkworth.runner.token_limits import DEFAULT_MAX_TOKENS
from thinkworth.runner.verdict.inputs import Criteria

OWN_TEMPLATE = "model"
# Without a closing message, models resume thinking inside the answer after the budget ends.
DEFAULT_BUDGET_MESSAGE = "\nMy thinking time is up, so I will give my answer now.\n"
MAX_BUDGET_MESSAGE_LENGTH = 2000
MAX_REPEATS = 1000
MAX_USERS = 256
MAX_NAME_LENGTH = 300
MAX_PROMPT_NAME_LENGTH = 60
MAX_PROMPT_LENGTH = 200_000
DEFAULT_PROMPT = "default"

MaxTokens = Annotated[int, Field(ge=1, le=1_000_000)]


class Settings(BaseModel, frozen=True, extra="forbid"):
    def select_fields(self, *models: type[BaseModel]) -> dict[str, Any]:
        """Return the values of the fields that this object inherits from `models`."""
        return self.model_dump(include={name for model in models for name in model.model_fields})


class PromptVariant(Settings, frozen=True):
    """A named way to ask the questions."""

    name: str = Field(min_length=1, max_length=MAX_PROMPT_NAME_LENGTH)
    layout: str | None = Field(
        default=None,
        max_length=MAX_PROMPT_LENGTH,
        description="A Jinja layout of the user turn, or plain text to add after the question.",
    )
    system: str | None = Field(default=None, description="A system prompt that replaces the run's.")


# A name or a definition. The discriminator limits validation errors to those of the matching alternative.
type PromptEntry[T] = Annotated[
    Annotated[str, Tag("name")] | Annotated[T, Tag("definition")],
    Discriminator(lambda value: "name" if isinstance(value, str) else "definition"),
]
BUILT_IN_PROMPTS = {
    prompt.name: prompt
    for prompt in (
        PromptVariant(name=DEFAULT_PROMPT),
        PromptVariant(name="step-by-step", layout="Work through this step by step before you give your answer."),
    )
}


class GridSettings(Settings, frozen=True):
    """The settings of a `Grid` that have the same type before and after resolution."""

    models: list[str] = Field(
        default=[], description=f"GGUF files, Hub repositories or presets. [{DEFAULT_MODEL} on the command line]"
    )
    pool: bool = Field(default=False, description="Share the questions among similar servers instead of comparing.")
    thinking: list[str] = Field(default=["off", "on"], description="off, on, token budgets, sweep or effort levels.")
    max_tokens: MaxTokens = Field(default=DEFAULT_MAX_TOKENS, description="Token limit per reply, thinking included.")
    system: str | None = Field(default=None, description="A system prompt. It can replace the thinking instructions.")
    budget_message: str = Field(
        default=DEFAULT_BUDGET_MESSAGE, min_length=1, description="Closes the thinking when a budget runs out."
    )
    verbatim: bool = Field(
        default=False, description="Send logged requests unchanged, and other questions with no final-answer line."
    )
    response_schema: dict[str, Any] | None = Field(default=None, description="A JSON Schema for every reply.")
    policy: dict[str, Any] | None = Field(default=None, description="A routing policy to measure beside the modes.")


class UnresolvedGrid(GridSettings, frozen=True):
    """A grid whose servers, templates and prompts are still names."""

    servers: list[str] = Field(default=[], description="Running servers to use instead: URL or URL#MODEL.")
    templates: list[str] = Field(default=[OWN_TEMPLATE], description="model (its own), chatml or other chat templates.")
    prompts: list[PromptEntry[PromptVariant]] = Field(
        default=[DEFAULT_PROMPT], description="default, step-by-step or other prompt layouts."
    )
    name: str = Field(default="", max_length=MAX_NAME_LENGTH, description="A name for the run.")


class RunSettings(Settings, frozen=True):
    """The settings that a `RunSpec` stores for the whole run."""

    limit: int | None = Field(default=None, ge=1, description="Ask only this many of the set's first questions.")
    repeats: int = Field(default=1, ge=1, le=MAX_REPEATS, description="Ask each question this many times.")
    seed: int = Field(default=0, description="Sets the order of the questions and each request's seed.")
    solo: bool = Field(default=False, description="One request at a time with a cold cache, to measure every latency.")
    fresh: bool = Field(default=False, description="Reuse no answer from an earlier run.")
    until_decided: bool = Field(default=False, description="Stop each category once settled. Close calls take longer.")
    max_expected_loss: float | None = Field(
        default=None, gt=0, le=0.05, description="Stop once the choice risks less accuracy than this, such as 0.0025."
    )
    judge: str | None = Field(default=None, description="A model or server URL that grades what the rules cannot.")
    users: int | None = Field(default=None, ge=1, le=MAX_USERS, description="Measure latency with this many users.")
    user_pause_s: float = Field(
        default=0, ge=0, le=3600, allow_inf_nan=False, description="Each user's mean pause between requests."
    )
    time_limit_s: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Stop this long after each start or resume."
    )
    baseline: str | None = Field(default=None, description="Compare every other configuration with this one.")
    criteria: Criteria = Criteria()

    @property
    def judge_server(self) -> str | None:
        """The judge's URL, or None if the judge is a model or there is none."""
        return self.judge if self.judge and self.judge.startswith(("http://", "https://")) else None


class OperatorSettings(Settings, frozen=True):
    """The stored settings that editors may not set."""

    slots: int | None = Field(default=None, ge=1, le=256, description="Concurrent requests. [by memory, up to 32]")
    context: int | None = Field(default=None, ge=256, description="Tokens per slot. [longest prompt + max tokens]")
    scheduler: str | None = Field(default=None, description="A Dask scheduler, whose workers execute the run.")


class SharedSettings(RunSettings, UnresolvedGrid, frozen=True):
    """The settings that the command line, the TOML file and the API have in common."""

    questions: str = Field(default="quick", description="A file, a saved set, or quick, standard or large.")
