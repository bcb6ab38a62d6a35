"""The memory that one slot needs for its KV cache and recurrent state, from GGUF metadata.

This follows llama.cpp's src/llama-hparams.cpp and src/models/. A layer of unknown kind counts as full attention.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from thinkworth.runner.llama.server.flags import get_flag_value, has_flag

CONTEXT_ALIGNMENT = 256  # llama.cpp pads a slot's context to a multiple of this
_DEFAULT_UBATCH = 512
_STATE_ELEMENT_BYTES = 4
_CACHE_ELEMENT_BYTES = {
    "f32": 4,
    "q8_0": 34 / 32,
    "q5_1": 24 / 32,
    "q5_0": 22 / 32,
    "q4_1": 20 / 32,
    "q4_0": 18 / 32,
    "iq4_nl": 18 / 32,
}
# One layer in each period has full attention. These architectures' GGUFs need not store the period.
_WINDOW_PERIODS = {"gemma2": 2, "gpt-oss": 2, "cohere2": 4, "exaone4": 4, "olmo2": 4, "gemma3n": 5, "gemma3": 6}
_ATTENTION_INTERVALS = {"qwen3next": 4, "qwen35": 4, "qwen35moe": 4}


def get_hyperparameter(metadata: Mapping[str, Any], name: str, default: int = 0, layer: int | None = None) -> int:
    """Return the architecture's value of `name`. For a per-layer list, return `layer`'s value or the maximum."""
    value = metadata.get(f"{metadata.get('general.architecture')}.{name}", default)
    if isinstance(value, list):
        return int(value[layer] if layer is not None and layer < len(value) else max(value, default=default))
    return int(value)


def estimate_slot_bytes(metadata: Mapping[str, Any], context: int, flags: Sequence[str] = ()) -> int:
    get_value = partial(get_hyperparameter, metadata)
    architecture = str(metadata.get("general.architecture"))
    key_bytes = _CACHE_ELEMENT_BYTES.get(get_flag_value(flags, "-ctk", "--cache-type-k") or "", 2)
    value_bytes = _CACHE_ELEMENT_BYTES.get(get_flag_value(flags, "-ctv", "--cache-type-v") or "", 2)
    ubatch = get_flag_value(flags, "-ub", "--ubatch-size") or ""
    window_size = get_value("attention.sliding_window") + (int(ubatch) if ubatch.isdecimal() else _DEFAULT_UBATCH)
    window_size = context if has_flag(flags, "--swa-full") else min(context, align_context(window_size))
    state_bytes = _count_state_elements(metadata) * _STATE_ELEMENT_BYTES
    interval = get_value("full_attention_interval", _ATTENTION_INTERVALS.get(architecture, 1)) or 1
    head_count = get_value("attention.head_count", 0 if state_bytes else 32)
    head_size = get_value("embedding_length", 4096) // max(1, head_count)

    # Layers that share another's cache, or predict further tokens, have no cache of their own.
    uncached_count, total_bytes = get_value("attention.shared_kv_layers") + get_value("nextn_predict_layers"), 0.0
    for layer in range(get_value("block_count", 32) - uncached_count):
        kv_head_count = get_value("attention.head_count_kv", head_count, layer)
        is_linear = get_value("attention.recurrent_layers", (layer + 1) % interval != 0, layer)
        if not kv_head_count or (state_bytes and is_linear):
            # Nemotron-H's feed-forward layers have neither attention nor state.
            is_stateless = architecture.startswith("nemotron_h") and get_value("feed_forward_length", 0, layer)
            total_bytes += 0 if is_stateless else state_bytes
            continue
        is_windowed = _has_sliding_window(metadata, layer)
        key_length, value_length = (
            get_value(f"{name}_swa" if is_windowed else name, get_value(name, head_size))
            for name in ("attention.key_length", "attention.value_length")
        )
        if get_value("attention.key_length_mla"):  # latent attention stores its values in the keys
            value_length = 0
        token_bytes = kv_head_count * (key_length * key_bytes + value_length * value_bytes)
        total_bytes += token_bytes * (window_size if is_windowed else context)
        total_bytes += state_bytes if architecture == "falcon-h1" else 0  # its layers have both attention and state
    return max(1, int(total_bytes))


def align_context(token_count: int) -> int:
    return math.ceil(token_count / CONTEXT_ALIGNMENT) * CONTEXT_ALIGNMENT


def _has_sliding_window(metadata: Mapping[str, Any], layer: int) -> bool:
    architecture = str(metadata.get("general.architecture"))
    pattern = metadata.get(f"{architecture}.attention.sliding_window_pattern", _WINDOW_PERIODS.get(architecture))
    if not pattern or not get_hyperparameter(metadata, "attention.sliding_window", 0):
        return False
    return any(pattern[layer : layer + 1]) if isinstance(pattern, list) else bool((layer + 1) % pattern)


def _count_state_elements(metadata: Mapping[str, Any]) -> int:
    """Return the size of one recurrent layer's state, or 0 for a model without any."""
    get_value = partial(get_hyperparameter, metadata)
    if head_size := get_value("wkv.head_size"):
        return get_value("embedding_length") * (head_size + get_value("token_shift_count", 2))
    if kernel_size := get_value("shortconv.l_cache"):
        return get_value("embedding_length") * (kernel_size - 1)
    if head_size := get_value("kda.head_dim"):
        return get_value("attention.head_count") * head_size * (head_size + 3 * (get_value("ssm.conv_kernel", 4) - 1))
    inner_size, state_size = get_value("ssm.inner_size"), get_value("ssm.state_size")
    channel_count = inner_size + 2 * get_value("ssm.group_count") * state_size
    return max(0, get_value("ssm.conv_kernel") - 1) * channel_count + inner_size * state_size
