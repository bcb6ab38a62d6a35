"""Run submission from the browser or the API, restricted to the operator's allowlist."""

import shlex
from pathlib import Path

from pydantic import Field

from thinkworth.runner.auth.allowlist import NOT_ALLOWED_MESSAGE, Allowlist, get_allowed_api_keys, load_allowlist
from thinkworth.runner.errors import PermissionDeniedError, UserError
from thinkworth.runner.llama.client.api_keys import create_server
from thinkworth.runner.llama.models.presets import DEFAULT_MODEL, Sampling
from thinkworth.runner.runs.settings import OWN_TEMPLATE, GridSettings, SharedSettings
from thinkworth.runner.runs.spec import Configuration, RunSpec, TemplateChoice
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.questions.sets import QuestionSetService
from thinkworth.runner.service.run_files.transfer import RunFileService
from thinkworth.runner.service.runs.estimates import Estimate, EstimateRequest, EstimateService
from thinkworth.runner.service.runs.lifecycle import RunService, Submission
from thinkworth.runner.service.templates.saved import TemplateService


class RunRequest(SharedSettings, frozen=True):
    """Every combination of prompts with the models or servers, templates, modes and flag sets from `/choices`."""

    flags: list[str] = Field(default=[""], description="Sets of llama-server flags to compare. An empty one adds none.")
    sampling: Sampling = Sampling()
    early_plot: bool = Field(
        default=False, description="Answer one question per category before the rest. The whole run takes longer."
    )


class RunOptions(Allowlist):
    templates: list[str]


# The cap is the example run's. It bounds the time for which one reply that never stops thinking delays the first plot.
# The seed puts an English passage first, since the model needs more tokens for Chinese and Vietnamese.
DEFAULT_COMPARISON = RunRequest(
    models=[DEFAULT_MODEL], templates=[OWN_TEMPLATE, "chatml"], max_tokens=1536, seed=1, early_plot=True
)


class SubmissionService:
    def __init__(
        self,
        sets: QuestionSetService,
        run_service: RunService,
        templates: TemplateService,
        estimates: EstimateService,
        run_files: RunFileService,
    ) -> None:
        self._sets, self._runs, self._templates = sets, run_service, templates
        self._estimates, self._run_files = estimates, run_files

    @operation("GET", "/choices")
    def get_options(self) -> RunOptions:
        """Return the models, servers, flags and templates that a run may use."""
        return RunOptions(**dict(load_allowlist()), templates=list(self._load_template_choices()))

    @operation("POST", "/runs/start")
    def start_run(self, request: RunRequest) -> int:
        """Queue a run that uses only allowed options, and return its id."""
        return self._runs.submit_run(Submission(spec=self._build_spec(request)))

    @operation("POST", "/runs/estimate")
    def estimate_run(self, request: RunRequest) -> Estimate:
        """Estimate the duration of the requested run."""
        return self._estimates.estimate_duration(EstimateRequest(spec=self._build_spec(request)))

    @requires_role("editor")
    def load_example(self) -> int:
        return self._run_files.import_run(Path(__file__).with_name("example.thinkworth").read_bytes())

    @requires_role("editor")
    def count_configurations(self, request: RunRequest) -> int:
        return len(self._build_configurations(request))

    def _build_spec(self, request: RunRequest) -> RunSpec:
        from thinkworth.runner.runs.grid import build_spec

        configurations, question_set = self._build_configurations(request), self._sets.find_set(request.questions)
        spec = build_spec(request, configurations, question_set.id, question_set.name)
        return spec.model_copy(update={"early_plot": request.early_plot})

    def _build_configurations(self, request: RunRequest) -> tuple[Configuration, ...]:
        from thinkworth.runner.runs.grid import Grid, build_configurations, resolve_prompt

        # Check the allowlist first, because building the configurations contacts the servers.
        if not load_allowlist().contains_all(request.models, request.servers, request.flags):
            raise PermissionDeniedError(NOT_ALLOWED_MESSAGE)
        templates = self._load_template_choices()
        if unknown_names := [name for name in request.templates if name not in templates]:
            raise UserError(f"There is no template called {unknown_names[0]!r}. Choose from: {', '.join(templates)}.")
        grids = [
            Grid(
                **request.select_fields(GridSettings),
                servers=[create_server(url, get_allowed_api_keys()) for url in request.servers],
                templates=[templates[name] for name in request.templates],
                prompts=list(map(resolve_prompt, request.prompts)),
                sampling=request.sampling,
                flags=tuple(shlex.split(flags)),
            )
            for flags in dict.fromkeys(request.flags or [""])
        ]
        return build_configurations(grids)

    def _load_template_choices(self) -> dict[str, TemplateChoice]:
        from thinkworth.runner.templates.loader import load_teaching_templates
        from thinkworth.runner.templates.template import CHATML

        chatml = TemplateChoice(name=CHATML.name, source=CHATML.source, text=CHATML.text)
        teaching_choices = [
            TemplateChoice(name=f"teaching: {name}", source=template.source, text=template.text)
            for name, template in load_teaching_templates().items()
        ]
        saved_choices = [version.choice for version in self._templates.list_versions()]
        return {choice.name: choice for choice in [TemplateChoice(), chatml, *saved_choices, *teaching_choices]}
