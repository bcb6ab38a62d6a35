"""Measure the speed of a run's servers without starting the run."""

import asyncio

from thinkworth.runner.llama.client.api_keys import ServerCredentials
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.plan import plan_questions
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.worker.backends.base import PoolContext
from thinkworth.runner.worker.endpoints.endpoint import ServerRequirements
from thinkworth.runner.worker.jobs.job import Job, create_jobs
from thinkworth.runner.worker.run_executor import open_backend
from thinkworth.runner.worker.timing.calibration import measure_latency, select_calibration_jobs
from thinkworth.runner.worker.timing.eta import ServerSpeed


def measure_server_speeds(
    spec: RunSpec, questions: list[Question], progress: ProgressCallback
) -> dict[int, ServerSpeed]:
    """Return the measured speeds by configuration position."""
    plan = plan_questions(questions, spec.seed)
    api_keys = ServerCredentials.from_environment().bind_to_origins(spec.servers)
    assignment = Assignment(run_id=0, attempt="", spec=spec, questions=questions, plan=plan, server_keys=api_keys)
    speeds: dict[object, ServerSpeed | None] = {}
    with open_backend(spec, progress) as backend:
        for group in backend.prepare_groups(assignment):
            if (speed_key := group.arms[0].configuration.speed_key) not in speeds:
                jobs = create_jobs(assignment, group.arms, ())
                requirements = ServerRequirements.from_arms("estimate", assignment, group.arms, len(jobs))
                speeds[speed_key] = asyncio.run(_measure_speed(backend.open_pool(group, requirements), jobs, progress))
    return {
        position: speed
        for position, configuration in enumerate(spec.configurations)
        if (speed := speeds[configuration.speed_key])
    }


async def _measure_speed(pool_context: PoolContext, jobs: list[Job], progress: ProgressCallback) -> ServerSpeed | None:
    async with pool_context as pool:
        progress("Timing one request alone", None)
        profile = await pool.call_primary(measure_latency, select_calibration_jobs(jobs))
        return ServerSpeed(profile, pool.primary.slots) if profile else None
