"""Compare estimated latency with measured latency.

    thinkworth run --questions suite:90:en                      # run 1
    thinkworth run --questions suite:90:en --limit 6 --solo     # run 2
    python benchmarks/latency_accuracy.py 1 2

Reply lengths vary between runs, so the batch run's latency profile is applied to the solo run's replies.
"""

import sys

import numpy as np
import pandas as pd

from thinkworth.runner.api.client import connect_workspace
from thinkworth.runner.service.results.dataset import estimate_latencies


def main(batch_run_id: int, solo_run_id: int) -> None:
    with connect_workspace(print) as workspace:
        metadata = workspace.results.build_report(batch_run_id).setups
        answers = pd.DataFrame(workspace.results.list_answers(solo_run_id))
    print(f"{'':<32}{'replies':>8}{'measured':>10}{'estimated':>11}{'median error':>14}")
    for name, replies in answers[answers["outcome"] != "error"].groupby("configuration"):
        measured_ms, estimated_ms = (
            replies["total_ms"].to_numpy(),
            estimate_latencies(metadata[name].pace, replies)[:, 0],
        )
        medians = f"{np.median(measured_ms) / 1000:>8.1f} s{np.median(estimated_ms) / 1000:>9.1f} s"
        print(f"{name:<32}{len(replies):>8}{medians}{np.median(np.abs(estimated_ms / measured_ms - 1)):>14.1%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
