"""A model's special tokens and stop tokens."""

from itertools import compress
from typing import Any, Self

from pydantic import BaseModel

# llama.cpp treats these texts as stop tokens, regardless of GGUF metadata (src/llama-vocab.cpp).
STOP_TEXTS = frozenset(
    {
        *("<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>", "<|flush|>", "<|calls|>"),
        *("<end_of_turn>", "<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "<turn|>", "<|tool_response>"),
        *("<EOT>", "_<EOT>", "[EOT]", "[EOS]", "<end_of_utterance>", "<｜end▁of▁sentence｜>", "[e~["),
    }
)
# A vocabulary that contains one of these tokens has a chat format with role tokens.
ROLE_TOKENS = frozenset({"<|im_start|>", "<|start_header_id|>", "<start_of_turn>", "<|user|>", "<｜User｜>", "[INST]"})
# GGUF token types unknown, control and user-defined: only these are matched as single tokens in a prompt.
_SPECIAL_TOKEN_TYPES = (2, 3, 4)
_BOS_PRE_TOKENIZERS = ("llama3", "llama-v3", "llama-bpe", "falcon3", "tekken")


class Vocabulary(BaseModel, frozen=True):
    special_tokens: frozenset[str]
    bos_token: str = ""
    eos_token: str = ""
    adds_bos: bool = False
    # The stop tokens that a GGUF declares. None if the source has no complete list.
    declared_stops: frozenset[str] | None = None

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self:
        tokens = metadata.get("tokenizer.ggml.tokens", [])
        token_types = metadata.get("tokenizer.ggml.token_type") or [_SPECIAL_TOKEN_TYPES[0]] * len(tokens)

        def get_token(role: str) -> str:
            index = metadata.get(f"tokenizer.ggml.{role}_token_id", -1)
            return str(tokens[index]) if 0 <= index < len(tokens) else ""

        model, pre_tokenizer = metadata.get("tokenizer.ggml.model"), metadata.get("tokenizer.ggml.pre")
        adds_by_default = model == "llama" or pre_tokenizer in _BOS_PRE_TOKENIZERS
        special_tokens = compress(tokens, (token_type in _SPECIAL_TOKEN_TYPES for token_type in token_types))
        return cls(
            special_tokens=STOP_TEXTS.intersection(tokens).union(special_tokens),
            bos_token=get_token("bos"),
            eos_token=get_token("eos"),
            adds_bos=metadata.get("tokenizer.ggml.add_bos_token", adds_by_default),
            declared_stops=frozenset(filter(None, map(get_token, ("eos", "eot", "eom")))),
        )

    def contains_stop_token(self, markers: list[str]) -> bool:
        stop_tokens = {self.eos_token, *(self.declared_stops or ()), *(STOP_TEXTS & self.special_tokens)}
        return not stop_tokens.isdisjoint(markers)
