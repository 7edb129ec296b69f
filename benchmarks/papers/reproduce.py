"""Work through the queues of the two results pages: results/gemcl and results/stream.

Stop it at any time. The same command carries on, and skips the runs whose results are there.
"""

import argparse
import os
import sys
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from everken.errors import EverkenError
from everken.research.reproduce.jobs import read_queue
from everken.research.reproduce.reporting import write_reports
from everken.research.reproduce.working import work_through

QUEUES = [
    Path(__file__).parents[2] / "results" / page / "queue.toml" for page in ("gemcl", "stream")
]


def reproduce(path: Path, prefix: str, options: argparse.Namespace) -> int:
    """Returns how many runs failed. `prefix` tells this queue's runs from another's."""
    queue, failures = read_queue(path), 0
    jobs = [replace(job, folder=prefix.replace("/", "-") + job.folder) for job in queue.jobs]
    queue = replace(queue, jobs=jobs)
    chosen = [job for job in jobs if any(fnmatch(prefix + job.name, one) for one in options.only)]
    if options.list:
        for job in chosen:
            print("done " if queue.result(job) else "to do", prefix + job.name)
        return 0
    if not options.reports:
        names = [job.name for job in chosen]
        for job, failure in work_through(queue, options.data, options.runs, names):
            outcome = f"not done: {failure}" if failure else "done"
            print(f"{prefix}{job.name}: {outcome}", flush=True)
            failures += bool(failure)
    for page in write_reports(queue) if chosen else []:
        print(f"wrote {page}")
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--queue", type=Path, help="another queue file; results are kept beside it")
    add("--data", type=Path, default=os.environ.get("EVERKEN_DATA"), help="the folder of data sets")
    add("--runs", type=Path, default=Path("runs"), help="the folder for the runs' own folders")
    add("--only", nargs="+", default=["*"], metavar="PATTERN", help="such as 'stream/small/*'")
    add("--list", action="store_true", help="say which runs are done, and run nothing")
    add("--reports", action="store_true", help="fold results and remake reports; run nothing")
    options = parser.parse_args()
    queues = {options.queue: ""} if options.queue else {q: f"{q.parent.name}/" for q in QUEUES}
    return min(sum(reproduce(path, prefix, options) for path, prefix in queues.items()), 1)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (EverkenError, OSError) as error:
        sys.exit(str(error))
