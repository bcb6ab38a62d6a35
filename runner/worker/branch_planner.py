"""Decide which of a group's jobs branch from another job's reply, or from a stored one."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched

from thinkworth.db.tables import AnswerId
from thinkworth.runner.errors import ServerUnavailableError
from thinkworth.runner.llama.client.stream import RequestFailedError
from thinkworth.runner.logs import logger
from thinkworth.runner.worker.backends.base import ServerPool
from thinkworth.runner.worker.branching.probe import probe_format
from thinkworth.runner.worker.branching.trace import SAMPLING_FIELDS
from thinkworth.runner.worker.jobs.answer_cache import CACHE_LOOKUP_SIZE, AnswerCache
from thinkworth.runner.worker.jobs.job import Arm, Job
from thinkworth.runner.worker.jobs.thinking_format import ThinkingFormat
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog
from thinkworth.runner.worker.scheduling.slot_scheduler import SlotScheduler

_BUDGET_FIELDS = {"thinking_budget_tokens", "reasoning_budget_message"}
# Any other field, such as `tools`, `response_format` or `stop`, may need the chat route or the sampler's state.
_BRANCHABLE_FIELDS = {"messages", "chat_template_kwargs", "max_tokens", "seed", *_BUDGET_FIELDS, *SAMPLING_FIELDS}


@dataclass
class BranchPlanner:
    pool: ServerPool
    cache: AnswerCache
    crashes: CrashLog
    answered_ids: set[AnswerId]

    async def link_jobs(self, arms: Sequence[Arm], jobs: Sequence[Job], warm_job: Job | None) -> None:
        """Make the job with the largest budget of each question the leader of the others.

        The probe uses the question of `warm_job` if it can, since the server has evaluated that prompt.
        """
        if not self.pool.primary.is_llama_server or self.pool.primary.properties.has_stateful_sampler:
            return
        for family in list_families(arms, has_default_budget=self.pool.primary.may_limit_thinking):
            job_lists = await self._list_branchable_jobs(family, jobs)
            budget_jobs = [job_list[-1] for job_list in job_lists]
            budget_jobs.sort(key=lambda job: warm_job is None or job.entry != warm_job.entry)
            thinking_format = await self._probe_format(self.crashes.exclude_timing_suspects(budget_jobs)[:1])
            if job_lists and not thinking_format:
                logger.info("Budgets run as separate requests: the server's budget reply could not be reproduced.")
                continue
            for leader, *followers in job_lists:
                leader.thinking_format = thinking_format
                for follower in followers:
                    follower.leader_id = leader.answer_id

    async def _list_branchable_jobs(self, family: list[Arm], jobs: Iterable[Job]) -> list[list[Job]]:
        """Return the jobs of each question and repeat that has a trace to share, largest budget first."""
        ranks = {arm.position: rank for rank, arm in enumerate(family)}
        jobs_by_sample: dict[tuple[int, int], list[Job]] = defaultdict(list)
        for job in sorted((job for job in jobs if job.arm.position in ranks), key=lambda job: ranks[job.arm.position]):
            jobs_by_sample[job.entry.question, job.repeat].append(job)
        job_lists = [job_list for job_list in jobs_by_sample.values() if _can_branch(job_list[0])]
        await self._attach_stored_traces(family[0], [job_list[0] for job_list in job_lists])
        return [job_list for job_list in job_lists if len(job_list) > 1 or job_list[0].stored_trace]

    async def _attach_stored_traces(self, trace_arm: Arm, leaders: Iterable[Job]) -> None:
        pairs = [(replace(job, arm=trace_arm), job) for job in leaders if job.arm.configuration.budget is not None]
        pairs = [(trace_job, job) for trace_job, job in pairs if trace_job.answer_id in self.answered_ids]
        leaders_by_id = {trace_job.answer_id: job for trace_job, job in pairs}
        for identity in self.pool.identities:
            for chunk in batched((trace_job for trace_job, _ in pairs), CACHE_LOOKUP_SIZE, strict=False):
                for trace_job, answer in await self.cache.find_answers(chunk, identity):
                    if answer.run_id == trace_job.run_id:  # another run's reply is not this run's trace
                        leaders_by_id[trace_job.answer_id].stored_trace = answer

    async def _probe_format(self, jobs: list[Job]) -> ThinkingFormat | None:
        try:
            return await self.pool.call_primary(_run_probe, jobs[0]) if jobs else None
        except ServerUnavailableError:
            self.crashes.record_timing_crash(jobs)
            raise


async def _run_probe(scheduler: SlotScheduler, job: Job) -> ThinkingFormat | None:
    if scheduler.prefix_cache:
        await scheduler.prefix_cache.warm_slot(0, job, should_consume=False)
    with suppress(RequestFailedError):
        if thinking_format := await probe_format(scheduler.connection, job, scheduler.endpoint.slot_directory):
            return thinking_format
    await scheduler.client.check_server_unchanged()
    return None


def list_families(arms: Iterable[Arm], *, has_default_budget: bool) -> list[list[Arm]]:
    """Return the sets of arms that differ only in budget, each with its unlimited arm or largest budget first.

    With `has_default_budget`, the server limits a request that has no budget, so that reply is no trace.
    """
    families: dict[str, list[Arm]] = defaultdict(list)
    for arm in arms:
        configuration, metadata = arm.configuration, arm.metadata
        if configuration.budget is not None or (configuration.mode == "on" and not has_default_budget):
            request = {name: value for name, value in metadata.request.items() if name not in _BUDGET_FIELDS}
            key = [request, metadata.prompt, configuration.system, configuration.prompt_options]
            families[json.dumps(key, sort_keys=True)].append(arm)
    for family in families.values():
        family.sort(key=lambda arm: -math.inf if arm.configuration.budget is None else -arm.configuration.budget)
        family[1:] = [arm for arm in family[1:] if arm.configuration.budget is not None]
    return [family for family in families.values() if len(family) > 1]


def _can_branch(job: Job) -> bool:
    body = job.body
    return body.keys() <= _BRANCHABLE_FIELDS and body["messages"][-1].get("role") != "assistant"
