"""Operations that read results. Comparisons and CI gates never mix two scorer versions."""

from dataclasses import replace
from typing import Any

from thinkworth.db import answers, question_sets, runs
from thinkworth.db.store import Store
from thinkworth.db.tables import Answer
from thinkworth.runner.runs.configuration_names import resolve_configuration_name
from thinkworth.runner.service.custom_scores import build_scorer_finding, require_same_scorer
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.questions.sets import QuestionSetService
from thinkworth.runner.service.results.analysis_inputs import AnalysisInputCache
from thinkworth.runner.service.results.comparison_models import ComparisonRequest, RunComparison
from thinkworth.runner.service.results.reports import GateReport, Report
from thinkworth.runner.service.results.scorer_versions import build_version_finding, has_current_scores
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.service.runs.lifecycle import RunService, load_run
from thinkworth.runner.verdict.inputs import AnalysisInput, Criteria
from thinkworth.runner.verdict.models import Changes


class ResultOperations:
    def __init__(self, store: Store, run_service: RunService, sets: QuestionSetService) -> None:
        self._store, self._runs, self._sets = store, run_service, sets
        self._inputs = AnalysisInputCache(store, run_service)

    @operation("POST", "/runs/{run_id}/report", "viewer")
    def build_report(self, run_id: int, criteria: Criteria | None = None, baseline: str | None = None) -> Report:
        """Analyze a run, finished or not, using its stored scores. `criteria` and `baseline` default to its own."""
        report = self._analyze_run(run_id, self._inputs.get_stored_input(run_id), criteria, baseline)
        run, scorer = load_run(self._store, run_id), report.spec.scorer
        if finding := build_scorer_finding(self._store, run_id, scorer) if scorer else build_version_finding(run):
            for result in report.configurations:
                result.findings = [*result.findings, finding]
        return report

    @operation("POST", "/runs/{run_id}/rescored/report", "viewer")
    def build_gate_report(
        self, run_id: int, criteria: Criteria | None = None, baseline: str | None = None
    ) -> GateReport:
        """Analyze a run under the installed scorer version, without changing its stored scores."""
        analysis_input, rescoring = self._inputs.get_rescored_input(run_id)
        return GateReport(**dict(self._analyze_run(run_id, analysis_input, criteria, baseline)), rescoring=rescoring)

    @operation("GET", "/runs/{run_id}/answers")
    def list_answers(self, run_id: int, with_text: bool = False) -> list[dict[str, Any]]:
        """List every answer with its score and metrics. `with_text` adds the question and the reply."""
        spec = self._runs.get_spec(run_id)
        names, has_scorer = [configuration.name for configuration in spec.configurations], bool(spec.scorer)
        rows = answers.load_answer_rows(self._store, run_id, with_text=with_text)
        for row in rows:
            row["configuration"] = names[row["configuration"]]
            del row["question"]
            if has_scorer and row["judged_by"] == "rules":
                row["judged_by"] = "scorer"
            if with_text:
                row["question"] = row.pop("question_text")
        return rows

    @operation("POST", "/comparisons", "viewer")
    def compare_runs(self, request: ComparisonRequest) -> RunComparison:
        """Compare two runs on their shared questions, under the installed scorer version."""
        from thinkworth.runner.service.results.run_comparison import ComparedRun, compare_runs
        from thinkworth.runner.service.results.shared_overrides import SharedOverrides

        require_same_scorer(self._runs, request.before, request.after)
        run_data, rescorings = {}, []
        for run_id in dict.fromkeys(run_ids := (request.before, request.after)):
            analysis_input, rescoring = self._inputs.get_rescored_input(run_id)
            rescorings += [rescoring] if rescoring else []
            run, spec = self._runs.get_run(run_id), self._runs.get_spec(run_id)
            question_count = sum(runs.get_block_sizes(self._store, run_id))
            run_data[run_id] = ComparedRun(run, spec, self._runs.get_metadata(run_id), analysis_input, question_count)
        questions = runs.find_shared_questions(self._store, *run_ids)
        overrides = SharedOverrides(self._store, run_ids, questions)
        comparison = compare_runs(run_data[request.before], run_data[request.after], questions, request.pair, overrides)
        comparison.rescored = rescorings
        comparison.cautions += [rescoring.message for rescoring in rescorings]
        return comparison

    def _analyze_run(
        self, run_id: int, analysis_input: AnalysisInput, criteria: Criteria | None, baseline: str | None
    ) -> Report:
        from thinkworth.runner.service.results.fields import analyze_fields
        from thinkworth.runner.verdict.analysis import analyze_run

        spec, decision = self._runs.get_spec(run_id), load_run(self._store, run_id).decision
        names = [configuration.name for configuration in spec.configurations]
        baseline = spec.baseline if baseline is None else resolve_configuration_name(names, baseline)
        spec = spec.model_copy(update={"criteria": criteria or spec.criteria, "baseline": baseline})
        all_metadata = self._runs.get_metadata(run_id).items()
        analysis_input = replace(analysis_input, criteria=spec.criteria, baseline=baseline)
        return Report(
            **dict(analyze_run(analysis_input)),
            fields=analyze_fields(analysis_input),
            run=self._runs.get_run(run_id),
            spec=spec,
            decision=TeamDecision.model_validate_json(decision) if decision else None,
            question_set=self._sets.get_set(spec.set_id),
            setups={spec.configurations[position].name: metadata for position, metadata in all_metadata},
        )


class ResultService(ResultOperations):
    @requires_role("viewer")
    def get_analysis_input(self, run_id: int) -> AnalysisInput:
        return self._inputs.get_stored_input(run_id)

    @requires_role("viewer")
    def find_questions(self, run_id: int, category: str | None, search: str, disagreements: bool) -> list[int]:
        return answers.find_questions(
            self._store, run_id, category=category, search=search, disagreements=disagreements
        )

    @requires_role("viewer")
    def find_position(self, run_id: int, question_id: str) -> int | None:
        return question_sets.find_position(self._store, load_run(self._store, run_id).set_id, question_id)

    @requires_role("viewer")
    def list_outcomes(self, run_id: int, positions: list[int]) -> list[answers.QuestionOutcomes]:
        return answers.list_outcomes(self._store, run_id, tuple(positions))

    @requires_role("viewer")
    def list_question_answers(self, run_id: int, position: int) -> list[Answer]:
        return answers.list_question_answers(self._store, run_id, position)

    @requires_role("viewer")
    def list_changed_questions(self, run_id: int, baseline: str, candidate: str) -> Changes:
        from thinkworth.runner.verdict.analysis import list_changes

        return list_changes(replace(self.get_analysis_input(run_id), baseline=baseline), baseline, candidate)

    @requires_role("viewer")
    def list_compared_answers(self, run_id: int, position: int) -> list[Answer]:
        """Return a question's answers with the scores that a comparison uses."""
        from thinkworth.runner.worker.jobs.answer_records import apply_score

        run, question_answers = load_run(self._store, run_id), self.list_question_answers(run_id, position)
        if not has_current_scores(run):
            question = self._sets.get_questions_at(run.set_id, [position])[position]
            configurations = self._runs.get_spec(run_id).configurations
            for answer in question_answers:
                if answer.outcome != "error":
                    apply_score(answer, question, configurations[answer.configuration])
        return question_answers
