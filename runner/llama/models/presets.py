"""Model presets and sampling parameters."""

from dataclasses import dataclass

from pydantic import BaseModel, Field


class Sampling(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Sampling parameters. Unset values default to the model's or the server's."""

    temperature: float | None = Field(default=None, ge=0, description="Sampling temperature; 0 is greedy.")
    top_p: float | None = Field(default=None, gt=0, le=1, description="The probability mass to sample from.")
    top_k: int | None = Field(default=None, ge=0, le=1_000_000, description="The number of tokens to sample from.")
    min_p: float | None = Field(default=None, ge=0, le=1, description="Minimum probability, relative to the top token.")
    presence_penalty: float | None = Field(default=None, description="Additive penalty on used tokens; 0 is none.")
    repeat_penalty: float | None = Field(default=None, gt=0, description="Scaling penalty on used tokens; 1 is none.")

    def with_defaults(self, defaults: Sampling) -> Sampling:
        return defaults.model_copy(update=self.model_dump(exclude_none=True))


@dataclass(frozen=True)
class Preset:
    gguf: str | None  # "repository:quantisation" on the Hub
    checkpoint: str | None = None  # Hub repository to convert if `gguf` is unavailable
    converted_to: str = "Q4_0"


_QWEN3_SIZES, _QWEN35_SIZES = ("4B", "8B", "14B", "32B", "30B-A3B"), ("0.8B", "2B", "4B", "9B", "27B", "35B-A3B")
DEFAULT_MODEL = "smollm3-3b"
PRESETS = {
    DEFAULT_MODEL: Preset("ggml-org/SmolLM3-3B-GGUF:Q4_K_M", checkpoint="HuggingFaceTB/SmolLM3-3B"),
    "smollm2-135m": Preset(None, checkpoint="HuggingFaceTB/SmolLM2-135M-Instruct", converted_to="Q8_0"),
    **{f"qwen3-{size.lower()}": Preset(f"Qwen/Qwen3-{size}-GGUF:Q8_0") for size in ("0.6B", "1.7B")},
    **{f"qwen3-{size.lower()}": Preset(f"Qwen/Qwen3-{size}-GGUF:Q4_K_M") for size in _QWEN3_SIZES},
    **{f"qwen3.5-{size.lower()}": Preset(f"unsloth/Qwen3.5-{size}-GGUF:Q4_K_M") for size in _QWEN35_SIZES},
}
