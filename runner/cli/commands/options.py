"""Options that several commands share."""

from functools import cached_property
from inspect import Parameter, Signature
from typing import Annotated, Any, get_args, override

import typer
from typer.core import TyperCommand

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's number, or `latest`.")]

_METAVARS = dict.fromkeys(["margin", "accuracy_floor", "min_accuracy"], "SHARE")
_METAVARS |= {"longest_wait_s": "SECONDS", "time_limit": "90s|20m|1h30m", "no_worse_than": "RUN"}
_METAVARS |= {"system_file": "FILE", "response_schema": "FILE", "judge": "MODEL|URL", "max_expected_loss": "SHARE"}
_METAVARS |= {"user_pause_s": "SECONDS", "max_p95_s": "SECONDS", "policy": "FILE"}
_LEADING_KEYS = ("model", "server", "questions", "template", "thinking")  # --help lists these options first
# The options that pydantic parses into another type.
_OPTION_TYPES = {"time_limit": str, "no_worse_than": str, "response_schema": str, "policy": str, "prompt": list[str]}


def add_setting_options(*keys: str) -> type[TyperCommand]:
    """Return a command class with an option for each TOML key in `keys`, or for every run setting if there is none.

    The command reads the option values from `context.obj`, with the structure of a TOML file.
    """

    class SettingsCommand(TyperCommand):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            self._declared = {parameter.name: parameter for parameter in vars(self).pop("params")}

        @cached_property
        def params(self) -> list[Any]:  # type: ignore[override]
            """The parameters, generated lazily so that `thinkworth --help` does not import pydantic."""
            return [*_generate_options(keys), *self._declared.values()]

        @override
        def invoke(self, ctx: Any) -> Any:
            from thinkworth.runner.verdict.inputs import Criteria

            values = {key: ctx.params.pop(key) for key in ctx.params.keys() - self._declared.keys()}
            ctx.obj = {key: value for key, value in values.items() if value not in (None, [], ())}
            ctx.obj["criteria"] = {key: ctx.obj.pop(key) for key in Criteria.model_fields if key in ctx.obj}
            return super().invoke(ctx)

    return SettingsCommand


def _generate_options(keys: tuple[str, ...]) -> list[Any]:
    """Generate an option per field that has a description. Each defaults to None, so that a TOML file can set it."""
    from thinkworth.runner.runs.settings_file import FileSettings
    from thinkworth.runner.verdict.inputs import Criteria

    parameters = []
    for name, field in (FileSettings.model_fields | Criteria.model_fields).items():
        key = field.alias or name
        if not field.description or (keys and key not in keys):
            continue
        value_type: Any = _OPTION_TYPES.get(key, field.annotation)
        default = ",".join(field.default) if get_args(value_type) == (str,) else field.default
        suffix = "" if default is None or default is False or default == "" else f" [{str(default).strip()}]"
        flag = "--" + key.removesuffix("_s").replace("_", "-")  # the metavar states the unit
        option = typer.Option(flag, help=field.description + suffix, metavar=_METAVARS.get(key))
        annotation = Annotated[value_type | None, option]
        parameters.append(Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))

    def run_stub_command() -> None: ...

    parameters.sort(key=lambda parameter: parameter.name not in _LEADING_KEYS)
    vars(run_stub_command)["__signature__"] = Signature(parameters)
    (app := typer.Typer(add_completion=False)).command()(run_stub_command)
    return typer.main.get_command(app).params
