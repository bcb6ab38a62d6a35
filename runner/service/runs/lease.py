"""In-memory queue state, held by the process that owns the database."""

import time
from dataclasses import dataclass, field

from thinkworth.runner.llama.client.api_keys import KeysByOrigin
from thinkworth.runner.runs.protocol import Activity, LiveReply
from thinkworth.runner.runs.spec import RunSpec

LEASE_SECONDS = 15  # a worker sends two heartbeats per second
WATCH_SECONDS = 6  # a page that shows the streaming replies polls every two seconds


@dataclass
class RunLease:
    """A worker's lease on a run. At most one lease exists, so that two runs never share a server."""

    id: str
    run_id: int
    spec: RunSpec
    is_judge_job: bool = False  # a judge job changes neither the run's status nor its duration
    is_judging: bool = False  # whether the lease controls the run's JudgeJob
    activity: Activity = field(default_factory=Activity)
    started_at: float = field(default_factory=time.monotonic)
    analyzed_blocks: int = 0
    replies: list[LiveReply] = field(default_factory=list)
    watched_until: float = 0  # monotonic time


@dataclass
class QueueState:
    lease: RunLease | None = None
    last_heartbeat: float = field(default_factory=time.monotonic)  # during a lease, only its holder updates this
    server_keys: dict[int, KeysByOrigin] = field(default_factory=dict)

    def add_api_keys(self, run_id: int, api_keys: KeysByOrigin) -> None:
        self.server_keys[run_id] = self.server_keys.get(run_id, {}) | api_keys

    @property
    def has_worker(self) -> bool:
        return time.monotonic() < self.last_heartbeat + LEASE_SECONDS
