"""Model families, their published sampling, and how they are recognised from GGUF metadata or a model id."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import get_short_name


@dataclass(frozen=True)
class Family:
    label: str
    name_pattern: str  # matched against the full normalised name, to exclude fine-tunes with a suffix
    architectures: str  # space-separated values of general.architecture
    sampling: Sampling
    non_thinking_sampling: Sampling | None = None  # None unless the model card distinguishes thinking modes
    gguf_presence_penalty: float | None = None  # overrides `presence_penalty` for the publisher's GGUF files


def _build_sampling(
    temperature: float, top_p: float, top_k: int = 0, presence_penalty: float = 0, repeat_penalty: float = 1
) -> Sampling:
    """Disable every sampler that a model card omits, since servers have differing defaults for them."""
    penalties = {"presence_penalty": presence_penalty, "repeat_penalty": repeat_penalty}
    return Sampling(temperature=temperature, top_p=top_p, top_k=top_k, min_p=0, **penalties)


_SIZE = r"(?: [ae]?\d+(?:\.\d+)?[bm])*"
_QWEN3, _QWEN35, _NEMOTRON = "qwen3 qwen3moe qwen3next", "qwen35 qwen35moe", "nemotron_h nemotron_h_moe"
_QWEN3_THINKING, _QWEN3_INSTRUCT = _build_sampling(0.6, 0.95, 20), _build_sampling(0.7, 0.8, 20)
_QWEN35_THINKING, _QWEN35_INSTRUCT = _build_sampling(1.0, 0.95, 20, 1.5), _build_sampling(0.7, 0.8, 20, 1.5)
_GREEDY = _build_sampling(0, 1.0)

# The first match is used. For a model card with per-task sampling, the general-text values are listed.
FAMILIES = (
    # SmolLM's model cards specify no top_k, so transformers applies its default of 50.
    Family("SmolLM3", rf"smollm3{_SIZE}", "smollm3", _build_sampling(0.6, 0.95, 50)),
    Family("SmolLM2", rf"smollm2{_SIZE}(?: instruct)?", "llama", _build_sampling(0.2, 0.9, 50)),
    # Qwen's own GGUFs of the hybrid models have names such as "Qwen3 4B Instruct Awq".
    Family("Qwen3", rf"qwen3{_SIZE}(?: instruct)?", _QWEN3, _QWEN3_THINKING, _QWEN3_INSTRUCT, 1.5),
    Family("Qwen3 Instruct-2507", rf"qwen3{_SIZE} instruct 2507", _QWEN3, _QWEN3_INSTRUCT),
    Family("Qwen3 Thinking-2507", rf"qwen3{_SIZE} thinking 2507", _QWEN3, _QWEN3_THINKING),
    Family("Qwen3-Next Instruct", rf"qwen3 next{_SIZE} instruct", _QWEN3, _QWEN3_INSTRUCT),
    Family("Qwen3-Coder", rf"qwen3 coder{_SIZE}(?: instruct)?", _QWEN3, _build_sampling(0.7, 0.8, 20, 0, 1.05)),
    Family("Qwen3-Coder-Next", rf"qwen3 coder next{_SIZE}", _QWEN3, _build_sampling(1.0, 0.95, 40)),
    Family("Qwen3.5", r"qwen3\.5 (?:0\.8|2)b", _QWEN35, _QWEN35_THINKING, _build_sampling(1.0, 1.0, 20, 2.0)),
    Family("Qwen3.5", rf"qwen3\.5{_SIZE}", _QWEN35, _QWEN35_THINKING, _QWEN35_INSTRUCT),
    Family("Qwen3.6-27B", r"qwen3\.6 27b", _QWEN35, _build_sampling(1.0, 0.95, 20), _QWEN35_INSTRUCT),
    Family("Qwen3.6-35B-A3B", r"qwen3\.6 35b(?: a3b)?", _QWEN35, _QWEN35_THINKING, _QWEN35_INSTRUCT),
    Family("QwQ", rf"qwq{_SIZE}", "qwen2", _build_sampling(0.6, 0.95, 40)),
    Family(
        "DeepSeek-R1",
        r"deepseek r1(?: (?:0528|distill|qwen3?|llama|\d+(?:\.\d+)?b))*",
        "deepseek2 qwen2 qwen3 llama",
        _build_sampling(0.6, 0.95),
    ),
    Family("DeepSeek-V3.2", rf"deepseek v3\.2{_SIZE}", "deepseek2 deepseek32", _build_sampling(1.0, 0.95)),
    Family("DeepSeek-V4", rf"deepseek v4 (?:flash|pro){_SIZE}", "deepseek4", _build_sampling(1.0, 1.0)),
    Family("Gemma 4", rf"gemma ?4{_SIZE}(?: it)?", "gemma4", _build_sampling(1.0, 0.95, 64)),
    Family("GLM-4.7", rf"glm 4\.7(?: flash)?{_SIZE}", "glm4moe deepseek2", _build_sampling(1.0, 0.95)),
    Family("gpt-oss", rf"gpt oss{_SIZE}", "gpt-oss gptoss", _build_sampling(1.0, 1.0)),
    Family("Kimi K2 Thinking", rf"kimi k2 thinking{_SIZE}", "deepseek2", _build_sampling(1.0, 1.0)),
    Family("Ministral 3 8B Reasoning", r"ministral 3 8b reasoning(?: 2512)?", "mistral3", _build_sampling(0.7, 0.95)),
    Family("Ministral 3 14B Reasoning", r"ministral 3 14b reasoning(?: 2512)?", "mistral3", _build_sampling(1.0, 0.95)),
    Family("Nemotron 3 Nano 4B", r"nemotron 3 nano 4b", _NEMOTRON, _build_sampling(1.0, 0.95)),
    Family("Nemotron 3 Nano 30B", r"nemotron 3 nano 30b(?: a3b)?", _NEMOTRON, _build_sampling(1.0, 1.0), _GREEDY),
    Family("Nemotron 3 Super", rf"nemotron 3 super{_SIZE}", _NEMOTRON, _build_sampling(1.0, 0.95)),
    Family("Seed-OSS", rf"seed oss{_SIZE}(?: instruct)?", "seed_oss", _build_sampling(1.1, 0.95)),
)

_PUBLISHER_PATTERN = re.compile(
    r"^(?:qwen|google|nvidia|openai|deepseek ai|zai org|mistralai|moonshotai|bytedance seed|huggingfacetb) "
)
_PACKAGING_PATTERN = re.compile(
    r"(?<= )(?:[it]?q\d(?: (?:[01ksml]|x+[sl]|nl)(?= |$))*|(?:b?f|fp|mxfp|nvfp|int)\d+|\d+bit|w\d+a\d+|128k"
    r"|gguf|awq|gptq|mlx|bnb|ud|i1|qat|mtp|moe|hf|unsloth|compatible|latest|free|cloud)(?= |$)"
)
# The converter derives general.name from the checkpoint's directory, which is often a revision hash or a generic word.
_PLACEHOLDER_PATTERN = re.compile(r"|[0-9a-f]{32,}|models?|hf|hf model|model hf|safetensors|snapshots?|n/a")
_NAME_BY_ARCHITECTURE = {"smollm3": "smollm3", "gemma4": "gemma4", "gpt-oss": "gpt oss", "seed_oss": "seed oss"}


def recognise_family(model: str, metadata: Mapping[str, Any] | None) -> Family | None:
    """Return the family named in `metadata`, falling back to the `model` ID if `metadata` has no model name."""
    if not metadata:
        return _match_family([_normalise_model_id(model)], None)
    architecture = str(metadata.get("general.architecture", ""))
    name = _normalise_name(str(metadata.get("general.name", "")))
    if _PLACEHOLDER_PATTERN.fullmatch(name):
        candidates = [_normalise_model_id(model), _NAME_BY_ARCHITECTURE.get(architecture, "")]
    elif re.search(r" \d+(?:\.\d+)?b\b", name):
        candidates = [name]
    else:
        candidates = [_normalise_name(f"{name} {metadata.get('general.size_label', '')}"), name]
    return _match_family(candidates, architecture)


def _match_family(names: list[str], architecture: str | None) -> Family | None:
    families = [family for family in FAMILIES if architecture in (None, *family.architectures.split())]
    return next((family for name in names for family in families if re.fullmatch(family.name_pattern, name)), None)


def _normalise_model_id(model: str) -> str:
    name = _normalise_name(get_short_name(model.rstrip("/")))
    # Ollama's qwen3:4b-instruct and qwen3:4b-thinking are the 2507 models.
    return f"{name} 2507" if ":" in model and re.fullmatch(rf"qwen3{_SIZE} (?:instruct|thinking)", name) else name


def _normalise_name(name: str) -> str:
    """Reduce a name to lower-case words without publisher, quantisation or format: "qwen3.5 35b a3b"."""
    words = re.sub(r"[-_:@\s]+|\.(?=[a-z])", " ", name[:256].lower()).strip()
    return " ".join(_PACKAGING_PATTERN.sub("", _PUBLISHER_PATTERN.sub("", words)).split())
