"""The model or server that judges a run."""

from typing import Self

from pydantic import BaseModel

from thinkworth.runner.llama.client.api_keys import KeysByOrigin, create_server
from thinkworth.runner.llama.client.endpoint import normalize_url
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.runs.spec import RunSpec


class JudgeTarget(BaseModel, frozen=True):
    """Either `model`, for which the worker starts a llama-server, or the URL of a running `server`."""

    model: str | None = None
    server: str | None = None
    llama_server: str | None = None

    @classmethod
    def from_spec(cls, spec: RunSpec) -> Self | None:
        if spec.judge_server:
            return cls(server=normalize_url(spec.judge_server))
        return cls(model=spec.judge, llama_server=spec.llama_server) if spec.judge else None

    @property
    def servers(self) -> list[str]:
        return [self.server] if self.server else []

    def fetch_name(self, api_keys: KeysByOrigin) -> str:
        """Return the model's short name, as results show it. A server is asked for its model."""
        if self.server:
            return get_short_name(create_server(self.server, api_keys).fetch_properties().model_path)
        return get_short_name(self.model or "")
