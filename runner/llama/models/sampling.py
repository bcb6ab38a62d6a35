"""Choose the sampling parameters that the user has not set, and name their source."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from thinkworth.runner.llama.models.families import Family, recognise_family
from thinkworth.runner.llama.models.presets import PRESETS, Sampling

# The defaults of common_params_sampling in llama.cpp's common/common.h
LLAMA_SERVER_DEFAULTS = Sampling(
    temperature=0.8, top_p=0.95, top_k=40, min_p=0.05, presence_penalty=0, repeat_penalty=1
)
_GGUF_KEYS = {
    "temperature": "general.sampling.temp",
    "top_p": "general.sampling.top_p",
    "top_k": "general.sampling.top_k",
    "min_p": "general.sampling.min_p",
    "repeat_penalty": "general.sampling.penalty_repeat",
}
_GGUF_ID_PATTERN = re.compile(r"gguf|:(?:\d|latest)", re.IGNORECASE)  # a file, a repository or an Ollama tag


@dataclass(frozen=True)
class ResolvedSampling:
    sampling: Sampling  # None values are not sent
    source: str  # display label, such as "Qwen3.5 model card, thinking"


def resolve_sampling(
    *, model: str, metadata: Mapping[str, Any] | None, server_defaults: Mapping[str, Any] | None, thinking: str
) -> ResolvedSampling:
    """Return the family's published sampling, else the GGUF's, else the server's.

    `server_defaults` is default_generation_settings.params from an attached llama-server's /props. `metadata` alone
    implies a managed server. If both are None, an unknown model's values are unset, so resolve a Hub repository again
    after its file is fetched. A preset resolves by name, independently of `metadata`.
    """
    is_preset = model in PRESETS and server_defaults is None
    if family := recognise_family(model, None if is_preset else metadata):
        is_gguf = is_preset or bool(metadata or server_defaults or _GGUF_ID_PATTERN.search(model))
        return _resolve_from_card(family, thinking, is_gguf)
    if server_defaults is not None:
        fallback = ResolvedSampling(_parse_sampling(server_defaults), "the server's defaults")
    elif metadata is not None:
        fallback = ResolvedSampling(LLAMA_SERVER_DEFAULTS, "llama-server's defaults")
    else:
        return ResolvedSampling(Sampling(), "the server's defaults")
    gguf_sampling = _parse_sampling({field: (metadata or {}).get(key) for field, key in _GGUF_KEYS.items()})
    if gguf_sampling == Sampling():
        return fallback
    return ResolvedSampling(gguf_sampling.with_defaults(fallback.sampling), "GGUF metadata")


def _resolve_from_card(family: Family, thinking: str, is_gguf: bool) -> ResolvedSampling:
    sampling, label, mode = family.sampling, family.label, ""
    if off_sampling := family.non_thinking_sampling:
        sampling, mode = (off_sampling, ", non-thinking") if thinking == "off" else (sampling, ", thinking")
    if is_gguf and (penalty := family.gguf_presence_penalty) is not None:
        sampling, label = Sampling(presence_penalty=penalty).with_defaults(sampling), f"{label} GGUF"
    return ResolvedSampling(sampling, f"{label} model card{mode}")


def _parse_sampling(values: Mapping[str, Any]) -> Sampling:
    """Read the valid sampling values, rounded to undo their storage as float32."""
    sampling = Sampling()
    for field in Sampling.model_fields:
        if isinstance(value := values.get(field), int | float):
            # llama.cpp treats a negative temperature or top_k as 0.
            value = max(value, 0) if field in ("temperature", "top_k") else value
            with suppress(ValueError):
                sampling = Sampling.model_validate({field: round(value, 6)}).with_defaults(sampling)
    return sampling
