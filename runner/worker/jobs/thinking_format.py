"""How a llama-server ends a template's thinking at a budget, and how its chat parser splits the reply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ThinkingFormat:
    start_tag: str
    end_tag: str
    forced_end_tag: str  # `end_tag`, which some formats precede with a newline
    message: str
    start_tokens: list[int]
    end_tokens: list[int]
    forced_tokens: list[int]  # `message` and `forced_end_tag`, tokenized separately
    stop_strings: list[str]  # the strings that the chat format adds to every request
    # The whitespace that the chat parser drops.
    space_after_start: str = ""
    space_before_end: str = ""
    space_after_end: str = ""

    def split_reply(self, text: str) -> tuple[str, str]:
        """Return the reasoning and the content of `text`, which follows the start tag."""
        reasoning, end_tag, content = text.partition(self.end_tag)
        reasoning = _remove_space(reasoning, self.space_after_start)
        reasoning = reasoning.removesuffix(self.space_before_end) if end_tag else reasoning
        return reasoning if reasoning.strip() else "", _remove_space(content, self.space_after_end)


def _remove_space(text: str, space: str) -> str:
    """Remove each character of `space` that `text` begins with, in order, as the parser does."""
    for character in space:
        text = text.removeprefix(character)
    return text
