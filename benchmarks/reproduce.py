"""Work through results/queue.toml: every run behind the two results pages, in order of priority.

Stop it at any time. The same command carries on, and skips the runs whose results are there.
"""

import argparse
import os
import sys
from pathlib import Path

from everken.errors import EverkenError
from everken.research.reproduce.jobs import read_queue
from everken.research.reproduce.reporting import write_reports
from everken.research.reproduce.working import work_through

QUEUE = Path(__file__).parents[1] / "results" / "queue.toml"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--queue", type=Path, default=QUEUE, help="the queue file; results are kept beside it")
    add("--data", type=Path, default=os.environ.get("EVERKEN_DATA"), help="the folder of data sets")
    add("--runs", type=Path, default=Path("runs"), help="the folder for the runs' own folders")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'stream/small/*'")
    add("--list", action="store_true", help="say which runs are done, and run nothing")
    add("--reports", action="store_true", help="remake the reports, and run nothing")
    options = parser.parse_args()
    queue, failures = read_queue(options.queue), 0
    if options.list:
        for job in queue.matching(options.only):
            print("done " if queue.result_file(job).exists() else "to do", job.name)
        return 0
    if not options.reports:
        for job, failure in work_through(queue, options.data, options.runs, options.only):
            print(f"{job.name}: {f'not done: {failure}' if failure else 'done'}", flush=True)
            failures += bool(failure)
    for page in write_reports(queue):
        print(f"wrote {page}")
    return min(failures, 1)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (EverkenError, OSError) as error:
        sys.exit(str(error))
