"""The result of `run`, `score` and `load_run`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from thinkworth.runner.cli.console import sanitize_text
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding
from thinkworth.runner.formatting import OUTCOME_LABELS
from thinkworth.runner.llama.client.api_keys import ServerCredentials
from thinkworth.runner.paths import expand_path
from thinkworth.runner.policy.models import DEFAULT_MAX_LOSS, DEFAULT_REQUEST_COUNT, FitOptions
from thinkworth.runner.python_api import markup
from thinkworth.runner.python_api.inputs import StrPath
from thinkworth.runner.python_api.policy_results import PolicyResult
from thinkworth.runner.python_api.scorers import resolve_scorer, score_stored_run
from thinkworth.runner.python_api.session import Connector, TemporaryDatabase, act_as_operator, wait_for_run
from thinkworth.runner.scoring.custom import CustomScorer, ScorerFunction
from thinkworth.runner.service.export import exporters
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.workspace import WorkspaceClient
from thinkworth.runner.validation import translate_validation_errors
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.models import ConfigurationResult, Level, Metrics, Verdict

if TYPE_CHECKING:
    import altair as alt

    from thinkworth.runner.verdict.reporting.charts import Layers

CHART_SIZE = (620, 280)
_METRIC_COLUMNS = [name for name in Metrics.model_fields if name not in ("outcomes", "load")]
_ANSWER_SCHEMA = pa.schema(item for item in exporters.COLUMNS.items() if item[0] not in ("faults", "judge_summary"))
_VERDICT_COLUMNS = [name for name in Verdict.model_fields if name not in ("worst_case", "best_case")]


class RunResult:
    """A snapshot of a run's analysis and answers. It holds no lock. Accuracies and gains are fractions."""

    report: Report
    """The document of `thinkworth report --json`, without its answers."""
    answers: pd.DataFrame
    """One row per answer, with its question, reply, thinking, outcome and costs."""

    def __init__(
        self, connect: Connector, run_id: int, criteria: Criteria | None = None, baseline: str | None = None
    ) -> None:
        self._connect = connect
        with connect() as workspace:
            self.report = workspace.results.build_report(run_id, criteria, baseline)
            rows = workspace.results.list_answers(run_id, with_text=True)
        self.answers = pa.Table.from_pylist(rows, _ANSWER_SCHEMA).to_pandas()

    @property
    def id(self) -> int | None:
        """The run's number in the commands and the dashboard, or None if it is not saved there."""
        return None if isinstance(self._connect, TemporaryDatabase) else self.report.run.id

    @property
    def headline(self) -> str:
        return self.report.headline

    @property
    def choice(self) -> str | None:
        """The name of the configuration to use, or None if there is none. `level` is the strength of the evidence."""
        return self.report.recommended

    @property
    def level(self) -> Level | None:
        """`proven`, `safe` or `too_early`. None if the run has no answers or only one configuration."""
        return self.report.recommendation.level if self.report.recommendation else None

    @property
    def configurations(self) -> pd.DataFrame:
        """One row per configuration: its accuracy, interval, costs and count of each outcome."""
        names = ["name", "model", "template", "thinking", "is_faulty"]
        return pd.DataFrame(
            [_select_fields(result, names) | _flatten_metrics(result) for result in self.report.configurations]
        )

    @property
    def verdicts(self) -> pd.DataFrame:
        """One row per category and compared pair of configurations. The category `all` has every question."""
        rows = [_select_fields(verdict, _VERDICT_COLUMNS) for verdict in self.report.verdicts]
        return pd.DataFrame(rows, columns=_VERDICT_COLUMNS)

    @property
    def findings(self) -> pd.DataFrame:
        """One row per configuration and finding."""
        results = self.report.configurations
        rows = [{"configuration": result.name, **dict(finding)} for result in results for finding in result.findings]
        return pd.DataFrame(rows, columns=["configuration", *Finding.model_fields])

    def plot_cost(self) -> Layers:
        """Return an Altair chart of accuracy against latency or tokens, or of accuracy alone if no cost is known."""
        from thinkworth.runner.verdict.reporting import cost_plot

        analysis, criteria = markup.escape_script_tags(self.report), self.report.spec.criteria
        data = cost_plot.build_plot_data(analysis, criteria, cost_plot.choose_cost_metric(analysis, criteria))
        if not data.rows:
            raise UserError("The run has no scored answers to plot. Resume it, or see its findings.")
        chart, is_numbered = cost_plot.build_plot(data, CHART_SIZE)
        title = {"text": "", "subtitle": data.legend.splitlines(), "orient": "bottom", "anchor": "start"}
        options = ({"height": CHART_SIZE[1]} if data.cost_title else {}) | ({"title": title} if is_numbered else {})
        return _set_width(chart.properties(**options))

    def plot_outcomes(self) -> alt.Chart:
        """Return an Altair chart of each configuration's outcome counts."""
        from thinkworth.runner.verdict.reporting import charts

        return _set_width(charts.build_outcome_chart(markup.escape_script_tags(self.report)))

    def plot_latency(self) -> Layers:
        """Return an Altair chart of each configuration's median and p95 latency."""
        from thinkworth.runner.verdict.reporting import charts

        if (chart := charts.build_latency_chart(markup.escape_script_tags(self.report))) is None:
            raise UserError("The run has no latencies to plot. See its findings, or give imported replies latency_ms.")
        return _set_width(chart)

    def to_html(self, path: StrPath) -> None:
        """Write the self-contained report."""
        self._write_export(path, lambda _, report: exporters.export_html(report))

    def to_csv(self, path: StrPath) -> None:
        """Write every answer, safe for spreadsheets."""
        self._write_export(path, exporters.export_csv)

    def to_parquet(self, path: StrPath) -> None:
        """Write every answer, exactly."""
        self._write_export(path, exporters.export_parquet)

    def to_run_file(self, path: StrPath) -> None:
        """Write the file that `load_run` and `thinkworth import` read."""
        self._write_export(path, lambda workspace, report: workspace.run_files.export_file(report.run.id).data)

    @act_as_operator()
    def fit_policy(
        self,
        max_loss: float = DEFAULT_MAX_LOSS,
        *,
        configuration: str | None = None,
        requests: int = DEFAULT_REQUEST_COUNT,
    ) -> PolicyResult:
        """Fit a policy that chooses a thinking mode per request, like `thinkworth policy fit`.

        `max_loss` is the accuracy that may be lost. `configuration` selects the model and template, if the run has
        several. `requests` is the number of fresh requests whose tokens are predicted.
        """
        with translate_validation_errors("the options (a loss of 2 points is written 0.02)"):
            options = FitOptions(max_loss=max_loss, configuration=configuration, request_count=requests)
        with self._connect_to_run() as workspace:
            return PolicyResult(workspace.policies.fit_policy(self.report.run.id, options))

    @act_as_operator()
    def resume(self, scorer: ScorerFunction | str | None = None) -> RunResult:
        """Ask the remaining questions, retry server errors, and return a new result.

        If the run has a custom scorer, it must be registered or passed as `scorer`.
        """
        custom_scorer, run_id = self._resolve_scorer(scorer), self.report.run.id
        with ExitStack() as stack:
            workspace = stack.enter_context(self._connect_to_run())

            def requeue_run() -> int:
                workspace.runs.resume_run(run_id, ServerCredentials.from_environment())
                return run_id

            wait_for_run(stack.pop_all(), workspace, requeue_run)
        return self._score_and_reload(custom_scorer)

    @act_as_operator()
    def rescore(self, scorer: ScorerFunction | str | None = None) -> RunResult:
        """Score the stored replies again, and return a new result. Overrides are preserved, and no server is needed.

        If the run has a custom scorer, it must be registered or passed as `scorer`.
        """
        if (custom_scorer := self._resolve_scorer(scorer)) is None:
            with self._connect_to_run() as workspace:
                workspace.review.rescore_run(self.report.run.id)
        return self._score_and_reload(custom_scorer)

    def __repr__(self) -> str:
        return sanitize_text(f"{self._format_title()}\n{self.headline}")

    def _repr_html_(self) -> str:
        return markup.render_run(self.report, self._format_title())

    def _format_title(self) -> str:
        run, scorer = self.report.run, self.report.spec.scorer
        details = [run.status, f"{run.answered:,} of {run.planned:,} answers", scorer and f"scorer {scorer}"]
        return f"{f'Run {run.id}' if self.id else 'Unsaved run'}: {run.name} ({', '.join(filter(None, details))})"

    @contextmanager
    def _connect_to_run(self) -> Iterator[WorkspaceClient]:
        """Connect, and verify that the id still refers to this run: THINKWORTH_HOME may have changed."""
        with self._connect() as workspace:
            if workspace.runs.get_run(run_id := self.report.run.id).created_at != self.report.run.created_at:
                raise UserError(f"Run {run_id} in the current data directory is another run. Check THINKWORTH_HOME.")
            yield workspace

    def _resolve_scorer(self, scorer: ScorerFunction | str | None) -> CustomScorer | None:
        name = self.report.spec.scorer
        custom_scorer = resolve_scorer(scorer) if scorer else resolve_scorer(name) if name else None
        if custom_scorer and custom_scorer.name != name:
            current_scorer = f'the scorer "{name}"' if name else "the built-in rules"
            raise UserError(
                f'This run is scored by {current_scorer}, so it cannot use "{custom_scorer.name}". '
                "Pass that scorer to thinkworth.run or thinkworth.score instead."
            )
        return custom_scorer

    def _score_and_reload(self, scorer: CustomScorer | None) -> RunResult:
        if scorer:
            score_stored_run(self._connect_to_run, self.report.run.id, scorer)
        return RunResult(self._connect, self.report.run.id, self.report.spec.criteria, self.report.spec.baseline)

    @act_as_operator()
    def _write_export(self, path: StrPath, export: Callable[[WorkspaceClient, Report], bytes]) -> None:
        """Export the run as it is stored now, so that a file's verdict and answers agree."""
        target = expand_path(os.fspath(path))
        exporters.validate_output_paths([target])
        with self._connect_to_run() as workspace:
            spec = self.report.spec
            data = export(workspace, workspace.results.build_report(self.report.run.id, spec.criteria, spec.baseline))
        exporters.write_files({target: data})


def _select_fields(record: BaseModel, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _flatten_metrics(result: ConfigurationResult) -> dict[str, Any]:
    counts = {outcome: result.outcomes.get(outcome, 0) for outcome in OUTCOME_LABELS}
    load = {f"load_{name}": value for name, value in result.load or ()}
    return _select_fields(result, _METRIC_COLUMNS) | counts | load


def _set_width[C: alt.Chart | Layers](chart: C) -> C:
    return cast(C, chart.properties(width=CHART_SIZE[0]))
