"""The processor time of supervision, the delay of status displays, and the page of a large diff."""

import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dashboard import DashboardClient, start_dashboard
from harness import (
    REPOSITORY_ROOT,
    BenchmarkError,
    Installation,
    Options,
    install_program,
    measure_medians,
    print_table,
    read_line,
)

AGENT_COUNT = 8
DIFF_LINE_COUNTS = [500, 5_000]
SAMPLE_SECONDS = 10
WARM_UP_SECONDS = 3
EVENT_PATTERN = re.compile(r"make (\d{4})-(\d{13})")
TASK_FIELDS = {
    "feature_id": "A",
    "background": "The shop needs it.",
    "requirements": "- [ ] R1. It works.",
    "acceptance_criteria": "Scenario: Works\n  Given a shop\n  When it opens\n  Then it works",
    "design": "One file.",
    "plan": "- [ ] Write it.",
}
# It asks a question, so that the task is parked with its diff and needs no reviewer.
DIFF_AGENT = 'cat >/dev/null; cp -r ~/change/. .; echo "QUESTION: Is this complete?"'


@contextmanager
def create_project(
    build: Path, task_count: int, agent: str, command: Sequence[str]
) -> Iterator[Installation]:
    """Yield a repository whose feature A has ready tasks, with `command` as its only executor."""
    with install_program(build) as rowel:
        rowel.write_settings(f"[executors.a]\nagent = '{agent}'\ncommand = {json.dumps(command)}")
        identity = "[user]\nname = Benchmark\nemail = benchmark@example.com"
        (rowel.root / "home/.gitconfig").write_text(identity)
        run_git = partial(subprocess.run, cwd=rowel.project, env=rowel.environment, check=True)
        run_git(["git", "init", "--quiet", "--initial-branch=main"])
        rowel.measure_command("feature", "create", "Shop")
        tasks = [TASK_FIELDS | {"name": f"Part {number}"} for number in range(task_count)]
        (rowel.root / "tasks.json").write_text(json.dumps(tasks))
        rowel.measure_command("task", "batch-create", "--file", "../tasks.json")
        run_git(["git", "add", "--all"])
        run_git(["git", "commit", "--quiet", "--message", "Add the plan"])
        yield rowel


def measure_cpu_percent(pid: int) -> float:
    """Return the share of one core that all threads of the process use in `SAMPLE_SECONDS`."""
    # The clock of a process's CPU time, as clock_getcpuclockid(3) encodes it.
    clock_id = (~pid << 3) | 2
    start_seconds = time.clock_gettime(clock_id)
    time.sleep(SAMPLE_SECONDS)
    return (time.clock_gettime(clock_id) - start_seconds) / SAMPLE_SECONDS * 100


def measure_delays(rowel: Installation, displays: Iterable[str]) -> list[float]:
    """Return the milliseconds from each event until a display has it, or its agent's next event."""
    start_ms = (time.time() + 1) * 1000
    end_ms = start_ms + SAMPLE_SECONDS * 1000
    sightings = []
    for display in displays:
        now_ms = time.time() * 1000
        sightings += [(task, int(sent), now_ms) for task, sent in EVENT_PATTERN.findall(display)]
        if now_ms > end_ms + WARM_UP_SECONDS * 1000:
            break
    logs = "".join(path.read_text() for path in rowel.root.glob("home/.claude/projects/*/*.jsonl"))
    events = [(task, int(sent)) for task, sent in EVENT_PATTERN.findall(logs)]
    events = [(task, sent) for task, sent in events if start_ms <= sent < end_ms]
    if len({task for task, _ in events}) != AGENT_COUNT:
        raise BenchmarkError(f"expected events from {AGENT_COUNT} agents, found {events}")
    return [
        min(
            (seen for seen_task, shown, seen in sightings if seen_task == task and shown >= sent),
            default=float("inf"),
        )
        - sent
        for task, sent in events
    ]


def measure_live_run(build: Path) -> Iterator[list[str]]:
    """Yield the rows for a run of `AGENT_COUNT` agents under a budget."""
    agent = [sys.executable, "-B", str(REPOSITORY_ROOT / "benchmarks/generators/agent.py")]

    def format_delays(delays: list[float]) -> str:
        return f"{statistics.median(delays):.0f} ms, at most {max(delays):.0f}"

    with create_project(build, AGENT_COUNT, "claude", agent) as rowel:
        flags = ["--detach", "--parallel", str(AGENT_COUNT), "--budget", "1000", "--until", "5m"]
        pid = rowel.read_json("feature", "run", "A", *flags)["pid"]
        try:
            time.sleep(WARM_UP_SECONDS)
            yield [f"CPU of a run with {AGENT_COUNT} agents", f"{measure_cpu_percent(pid):.1f}%"]
            with rowel.start_process("feature", "status", "A", "--watch") as watch:
                delays = measure_delays(rowel, iter(partial(read_line, watch), None))
                yield ["From an event to `feature status --watch`", format_delays(delays)]
                yield ["CPU of that command", f"{measure_cpu_percent(watch.pid):.1f}%"]
            with start_dashboard(rowel) as dashboard:
                changes = dashboard.iterate_changes()
                pages = (dashboard.fetch_page("feature-run?id=A").decode() for _ in changes)
                delays = measure_delays(rowel, pages)
                yield ["From an event to the dashboard's page", format_delays(delays)]
        finally:
            rowel.measure_command("feature", "stop", "A")


def copy_source_lines(directory: Path, line_count: int) -> None:
    """Write the first `line_count` lines of rowel-plan's source files to `directory`."""
    remaining_count = line_count
    for index, path in enumerate(sorted(REPOSITORY_ROOT.glob("crates/rowel-plan/**/*.rs"))):
        if lines := path.read_text().splitlines(keepends=True)[:remaining_count]:
            (directory / f"part{index}.rs").write_text("".join(lines))
            remaining_count -= len(lines)
    if remaining_count:
        raise BenchmarkError(f"the source is {remaining_count} lines short of {line_count}")


def measure_diff(build: Path, line_count: int, round_count: int) -> Iterator[list[str]]:
    """Yield the rows for a task that adds `line_count` lines of Rust."""

    def measure_page(dashboard: DashboardClient) -> float:
        start = time.perf_counter()
        page = dashboard.fetch_page("task-review?id=0001")
        milliseconds = (time.perf_counter() - start) * 1000
        if page.count(b"diff-line added") < line_count:
            raise BenchmarkError(f"the page has fewer than {line_count} added lines")
        return milliseconds

    def measure_first_page() -> float:
        with start_dashboard(rowel) as dashboard:
            return measure_page(dashboard)

    agent = ["sh", "-c", DIFF_AGENT]
    with create_project(build, 1, "command", agent) as rowel:
        (rowel.root / "home/change").mkdir()
        copy_source_lines(rowel.root / "home/change", line_count)
        rowel.measure_command("feature", "run", "A", exit_codes=[4])
        with start_dashboard(rowel) as dashboard:
            operations: dict[str, Callable[[], float]] = {
                "Page of a diff of {} lines, first visit": measure_first_page,
                "Page of a diff of {} lines, repeated": partial(measure_page, dashboard),
                "`task diff` of {} lines": lambda: (
                    rowel.measure_command("task", "diff", "0001").milliseconds
                ),
            }
            medians = measure_medians(list(operations.values()), round_count)
    for name, median in zip(operations, medians, strict=True):
        yield [name.format(f"{line_count:,}"), f"{median:.0f} ms"]


def run(options: Options) -> None:
    """Print the results for the measured build, without a baseline."""
    build = options.builds[0]
    rows = list(measure_live_run(build))
    for line_count in DIFF_LINE_COUNTS:
        rows += measure_diff(build, line_count, options.round_count)
    print_table(["Measurement", "Result"], rows)
