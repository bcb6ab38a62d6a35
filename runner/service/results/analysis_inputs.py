"""Cached analysis inputs of runs, with their stored scores or with those of the installed scorer version.

Viewers and the dashboard's preloader compare runs too, so rescoring here never rewrites stored scores.
"""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from thinkworth.db import answers, grading, runs
from thinkworth.db.store import Store
from thinkworth.db.tables import ACTIVE_STATUSES
from thinkworth.runner.service.results.comparison_models import Rescoring
from thinkworth.runner.service.results.scorer_versions import describe_rescoring, has_current_scores
from thinkworth.runner.service.runs.lifecycle import RunService, load_run, parse_stops
from thinkworth.runner.verdict.inputs import DEFAULT_MAX_EXPECTED_LOSS, GRADE_FLAGS, AnalysisInput

if TYPE_CHECKING:
    import pandas as pd

MAX_CACHED_RUNS = 4  # cached metrics use about 20 MB per 100,000 answers
_ANSWER_ID_COLUMNS = ["configuration", "question", "repeat"]


class AnalysisInputCache:
    def __init__(self, store: Store, run_service: RunService) -> None:
        self._store, self._runs = store, run_service
        self._get_input = lru_cache(MAX_CACHED_RUNS)(self._load_input)
        self._get_scores = lru_cache(MAX_CACHED_RUNS)(self._compute_scores)

    def get_stored_input(self, run_id: int) -> AnalysisInput:
        return self._get_input(run_id, self._store.get_revision(run_id))

    def get_rescored_input(self, run_id: int) -> tuple[AnalysisInput, Rescoring | None]:
        """Return the run's input under the installed scorer version, and a `Rescoring` if its scores were outdated."""
        run, stored_input = load_run(self._store, run_id), self.get_stored_input(run_id)
        if has_current_scores(run):
            return stored_input, None
        scores = self._get_scores(run_id, self._store.get_revision(run_id))
        names = [info.name for info in stored_input.configurations]
        positions = stored_input.answers["configuration"].map(names.index).astype(int)
        answer_ids = stored_input.answers[_ANSWER_ID_COLUMNS].assign(configuration=positions)
        score_rows = answer_ids.merge(scores, how="left", on=_ANSWER_ID_COLUMNS, validate="one_to_one")
        frame = stored_input.answers.assign(**{name: score_rows[name].array for name in ("outcome", "answer_hash")})
        return replace(stored_input, answers=frame), describe_rescoring(run, int(scores["changed"].sum()))

    def _compute_scores(self, run_id: int, revision: object) -> pd.DataFrame:
        from thinkworth.runner.worker.jobs.answer_records import apply_score

        questions = self._runs.load_questions(spec := self._runs.get_spec(run_id))
        for reply in (replies := answers.load_replies(self._store, run_id)):
            apply_score(reply, questions[reply.question], spec.configurations[reply.configuration])
        return answers.preview_scores(self._store, run_id, replies)

    def _load_input(self, run_id: int, revision: object) -> AnalysisInput:
        from thinkworth.runner.service.results.dataset import build_dataset

        run, spec = load_run(self._store, run_id), self._runs.get_spec(run_id)
        errors, metrics = answers.summarize_errors(self._store, run_id), answers.load_metrics(self._store, run_id)
        judges, preferences = set[str](), None
        if (grades := grading.load_grades(self._store, run_id)) is not None:
            preferences = grading.load_preferences(self._store, run_id)
            judges = {*grades.pop("judge").dropna(), *preferences.loc[preferences["by_model"], "who"]}
            metrics = metrics.merge(grades, how="left", on=_ANSWER_ID_COLUMNS)
            metrics = metrics.assign(**{name: metrics[name].eq(True) for name in GRADE_FLAGS})
        infos, metrics = build_dataset(spec, self._runs.get_metadata(run_id), metrics, errors)
        stop_blocks, question_counts, planned_count = parse_stops(run), Counter[str](), run.planned
        block_sizes = runs.get_block_sizes(self._store, run_id)
        if spec.has_stopping_rule:
            for block, category, size in runs.get_category_sizes(self._store, run_id):
                question_counts[category] += size
                block_sizes[block] -= size if block >= stop_blocks.get(category, len(block_sizes)) else 0
            # Exclude replies that were in flight when their category stopped: they could reverse its verdict.
            metrics = metrics[~(metrics["block"] >= metrics["category"].map(stop_blocks).astype(float))]
            planned_count = sum(block_sizes) * spec.repeats * len(infos)
        is_unfinished = len(metrics) < planned_count
        return AnalysisInput(
            infos,
            metrics,
            spec.criteria,
            spec.baseline,
            block_sizes=[size * spec.repeats for size in block_sizes] if is_unfinished else None,
            is_sequential=is_unfinished or run.looked,
            categories=sorted(question_counts) or None,
            balanced_blocks=min(stop_blocks.values(), default=None),
            category_sizes=[question_counts[category] for category in sorted(question_counts)] or None,
            preferences=preferences,
            judges=tuple(sorted(judges)),
            is_judging=spec.judge is not None and run.status in ACTIVE_STATUSES,
            seed=spec.seed,
            users=spec.users,
            max_expected_loss=spec.max_expected_loss or DEFAULT_MAX_EXPECTED_LOSS,
        )
