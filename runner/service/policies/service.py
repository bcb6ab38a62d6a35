"""The operation that fits a routing policy on a run. It stores nothing, and equal inputs give an equal policy."""

from functools import lru_cache

from thinkworth.runner.policy.models import FitOptions, PolicyFit
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.results.service import ResultService
from thinkworth.runner.service.runs.lifecycle import RunService

MAX_CACHED_FITS = 16


class PolicyService:
    def __init__(self, run_service: RunService, results: ResultService) -> None:
        self._runs, self._results = run_service, results
        self._get_fit = lru_cache(MAX_CACHED_FITS)(self._compute_fit)

    @operation("POST", "/runs/{run_id}/policy", "viewer")
    def fit_policy(self, run_id: int, options: FitOptions | None = None) -> PolicyFit:
        """Fit a policy that chooses a thinking mode per request. The result's `policy` is the policy file."""
        return self._get_fit(run_id, options or FitOptions(), self._runs.get_revision(run_id))

    def _compute_fit(self, run_id: int, options: FitOptions, revision: object) -> PolicyFit:
        from thinkworth.runner.policy.fitting import fit_policy
        from thinkworth.runner.service.policies.fit_input import build_fit_input

        spec, analysis_input = self._runs.get_spec(run_id), self._results.get_analysis_input(run_id)
        metadata, questions = self._runs.get_metadata(run_id), self._runs.load_questions(spec)
        fit_input = build_fit_input(spec, metadata, analysis_input, questions, options.configuration)
        return fit_policy(fit_input, options, run_id)
