"""The chat template model, and llama-server's fallback template."""

import hashlib

from pydantic import BaseModel, Field

from thinkworth.runner.templates.vocabulary import Vocabulary


class Template(BaseModel, frozen=True):
    name: str
    source: str  # One of: model, built-in, teaching, file, hub, server, pasted.
    text: str
    bos_token: str | None = None  # None if the token is unknown; "" if the model has no BOS token.
    eos_token: str | None = None
    tool_text: str | None = None  # A second template that some models provide for requests with tools.
    missing: bool = False  # True if the model has no template; `text` is then llama-server's ChatML fallback.
    vocabulary: Vocabulary | None = Field(default=None, exclude=True, repr=False)

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def label(self) -> str:
        """The name to use in messages."""
        return "the model's own template" if self.source == "model" else self.name

    @property
    def tokens(self) -> tuple[str, str]:
        """The values of `bos_token` and `eos_token` for rendering, with placeholders for unknown ones."""
        return "<s>" if self.bos_token is None else self.bos_token, "</s>" if self.eos_token is None else self.eos_token

    def bind_model_tokens(self, model: Vocabulary | Template | None) -> Template:
        """Return a copy with the BOS and EOS tokens of `model`, if they are known."""
        if model is None or model.eos_token is None:
            return self
        return self.model_copy(update={"bos_token": model.bos_token, "eos_token": model.eos_token})


CHATML = Template(
    name="chatml",
    source="built-in",
    text="{% for message in messages %}\n"
    "{{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}\n"
    "{%- endfor %}\n"
    "{% if add_generation_prompt %}\n"
    "{{- '<|im_start|>assistant\\n' }}\n"
    "{%- endif %}",
)
