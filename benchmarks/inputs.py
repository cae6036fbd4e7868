"""The three input sizes, and their generated logs."""

import multiprocessing
import shutil
from dataclasses import dataclass
from pathlib import Path

from generators.logs import write_logs
from harness import BenchmarkError, Options


@dataclass(frozen=True)
class Size:
    """`run_count` is the number of agent runs, of workflow runs and of messages."""

    log_megabytes: int
    task_count: int
    run_count: int
    seed: int


SIZES = {
    "small": Size(log_megabytes=3, task_count=24, run_count=10, seed=1),
    "usual": Size(log_megabytes=1_000, task_count=1_000, run_count=1_000, seed=1),
    "tenfold": Size(log_megabytes=10_000, task_count=9_900, run_count=10_000, seed=2),
}


def ensure_logs(options: Options, size: Size) -> Path:
    """Return a home directory with the logs of `size`. It is generated once and then cached."""
    home = options.cache_directory / f"logs-{size.log_megabytes}mb-seed{size.seed}"
    if not home.exists():
        partial_home = home.with_suffix(".partial")
        shutil.rmtree(partial_home, ignore_errors=True)
        # A child inherits this process's peak memory, so the generator runs in another one.
        arguments = (partial_home, size.log_megabytes, size.seed)
        process = multiprocessing.Process(target=write_logs, args=arguments)
        process.start()
        process.join()
        if process.exitcode != 0:
            raise BenchmarkError(f"cannot generate {home}: exit code {process.exitcode}")
        partial_home.rename(home)
    return home
