"""The allowlist of models, servers and flags that users may select. Only the operator can extend it."""

import shlex
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from pydantic import BaseModel

from thinkworth.runner import paths
from thinkworth.runner.auth.roles import get_current_actor
from thinkworth.runner.errors import PermissionDeniedError, UserError
from thinkworth.runner.llama.client.api_keys import KeysByOrigin, ServerCredentials, get_origin
from thinkworth.runner.llama.models.presets import DEFAULT_MODEL
from thinkworth.runner.paths import expand_path
from thinkworth.runner.validation import translate_validation_errors

if TYPE_CHECKING:
    from thinkworth.runner.runs.spec import RunSpec

FILE_NAME = "offered.json"
NOT_ALLOWED_MESSAGE = "The allowlist lacks that model, server or flag. The operator adds one with `thinkworth setup`."


class Allowlist(BaseModel, extra="forbid"):
    models: list[str] = [DEFAULT_MODEL]
    servers: list[str] = []
    flags: list[str] = []  # each entry uses shell syntax

    @property
    def entries(self) -> list[str]:
        return [*self.models, *self.servers, *self.flags]

    def merge_entries(self, additions: Allowlist) -> Allowlist:
        return Allowlist(**{name: list(dict.fromkeys([*values, *getattr(additions, name)])) for name, values in self})

    def contains_all(self, models: Iterable[str] = (), servers: Iterable[str] = (), flags: Iterable[str] = ()) -> bool:
        pairs = ((models, self.models), (servers, self.servers), (flags, ["", *self.flags]))
        return all(set(values) <= set(allowed_values) for values, allowed_values in pairs)


def load_allowlist() -> Allowlist:
    path = paths.get_home_directory() / FILE_NAME
    with translate_validation_errors(str(path)):
        return Allowlist.model_validate_json(path.read_bytes()) if path.exists() else Allowlist()


def remove_entries(allowlist: Allowlist, names: list[str]) -> Allowlist:
    """Return `allowlist` without `names`. A model can be named by its path even if the file no longer exists."""
    name_forms = [{name, name.lower(), str(expand_path(name).absolute())} for name in names]
    if not names:
        raise UserError("Name what to remove with --model, --server or --flags.")
    for name, forms in zip(names, name_forms, strict=True):
        if forms.isdisjoint(allowlist.entries):
            raise UserError(f"{name} is not in the allowlist. Choose from: {', '.join(allowlist.entries)}.")
    removed_names = set().union(*name_forms)
    return Allowlist(**{name: [value for value in values if value not in removed_names] for name, values in allowlist})


def require_allowed_spec(spec: RunSpec) -> None:
    if get_current_actor().role == "operator":
        return
    if spec.scheduler or spec.slots or spec.context:
        raise PermissionDeniedError("Only the operator can set scheduler, slots or context. Omit those fields.")
    if spec.llama_server:
        raise PermissionDeniedError(NOT_ALLOWED_MESSAGE)
    require_allowed_configurations(spec)


def require_allowed_configurations(spec: RunSpec) -> None:
    """Require that the actor may use the run's models, servers, flags and judge."""
    if spec.judge_server:
        require_allowed_target(None, [spec.judge_server], None)
    elif spec.judge:
        require_allowed_target(spec.judge, [], None)
    for configuration in spec.configurations:
        model = None if configuration.server else configuration.model
        require_allowed_target(model, configuration.servers, None, configuration.flags)


def require_allowed_target(
    model: str | None, servers: Iterable[str], binary: str | None, flags: Iterable[str] = ()
) -> None:
    models = [] if model is None else [model]
    is_allowed = binary is None and load_allowlist().contains_all(models, servers, [shlex.join(flags)])
    if not is_allowed and get_current_actor().role != "operator":
        raise PermissionDeniedError(NOT_ALLOWED_MESSAGE)


def get_allowed_api_keys() -> KeysByOrigin:
    """Return this process's API keys for allowed servers. Omit `server_key` if the servers have several origins."""
    credentials, urls = ServerCredentials.from_environment(), load_allowlist().servers
    if len(set(map(get_origin, urls))) > 1:
        credentials.server_key = None
    return credentials.bind_to_origins(urls)


def resolve_api_keys(urls: Collection[str], request_keys: KeysByOrigin) -> KeysByOrigin:
    """Return `request_keys`, plus this process's API keys for the allowed `urls`."""
    origins = {get_origin(url) for url in urls if load_allowlist().contains_all(servers=[url])}
    return {origin: api_key for origin, api_key in get_allowed_api_keys().items() if origin in origins} | request_keys


def save_allowlist(allowlist: Allowlist) -> None:
    with paths.write_atomically(paths.get_home_directory() / FILE_NAME) as temp_path:
        temp_path.write_text(allowlist.model_dump_json(indent=2))
