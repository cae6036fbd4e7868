"""Listing and ranking 1,000 tasks, beside Backlog.md."""

import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from generators.plan import write_plan
from harness import (
    BenchmarkError,
    Installation,
    Options,
    format_figure,
    install_program,
    measure_medians,
    print_table,
)
from inputs import SIZES

SIZE = SIZES["usual"]
# Each command, with a predicate that its output is complete.
ROWEL_COMMANDS: dict[str, Callable[[bytes], bool]] = {
    "task list --json": lambda output: len(json.loads(output)) == SIZE.task_count,
    "next --json": lambda output: bool(json.loads(output)["ranked"]),
}


def is_backlog_list_complete(output: bytes) -> bool:
    """Return true if Backlog.md listed every task."""
    return len(set(re.findall(rb"TASK-\d+", output))) == SIZE.task_count


def measure_command(
    program: Installation, command: str, is_complete: Callable[[bytes], bool]
) -> float:
    """Return the milliseconds of `command`, whose output must satisfy `is_complete`."""
    measurement = program.measure_command(*command.split())
    if not is_complete(measurement.stdout):
        raise BenchmarkError(f"the output of `{program.program.name} {command}` is incomplete")
    return measurement.milliseconds


def run(options: Options) -> None:
    """Print the milliseconds of each command."""
    rows = []
    with ExitStack() as stack:
        builds = [stack.enter_context(install_program(path)) for path in options.builds]
        for rowel in builds:
            write_plan(rowel.project, SIZE.task_count, SIZE.seed)
        for command, is_complete in ROWEL_COMMANDS.items():
            operations = [partial(measure_command, rowel, command, is_complete) for rowel in builds]
            medians = measure_medians(operations, 10 * options.round_count)
            rows.append([f"`rowel {command}`", format_figure(medians)])
        if path := options.peers.get("backlog"):
            backlog = stack.enter_context(install_program(path))
            write_plan(backlog.project, SIZE.task_count, SIZE.seed, for_backlog=True)
            operation = partial(
                measure_command, backlog, "task list --plain", is_backlog_list_complete
            )
            medians = measure_medians([operation], options.round_count)
            rows.append(["`backlog task list --plain`", format_figure(medians)])
    print_table([f"{SIZE.task_count:,} tasks", "Milliseconds"], rows)
