"""Commands, dashboard pages and MCP tools, on logs that are already imported."""

import json
import shlex
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from dashboard import start_dashboard
from generators.plan import write_plan
from harness import (
    BenchmarkError,
    Installation,
    Options,
    format_figure,
    install_program,
    measure_medians,
    print_table,
    read_line,
)
from inputs import SIZES, Size, ensure_logs

Operations = dict[str, Callable[[], float]]

SETTINGS = "[executors.echo]\nagent = 'command'\ncommand = ['cat']\n"
WORKFLOW = """\
kind: state-machine
name: empty
initialState: start
terminalStates: [done]
states: [{id: start}, {id: done}]
transitions: [{from: start, to: done}]
"""
# SESSION and AGENT stand for the session with the most requests, and UNIQUE for a new number.
COMMANDS = [
    "",
    "history analyze --by model",
    "history analyze --by session",
    "history analyze --by tool",
    "history report",
    "history search timeout",
    "history search '?;'",
    "history show SESSION",
    "history export",
    "history forget --dry-run --session SESSION",
    "history push --dry-run",
    "quota",
    "statusline",
    "doctor",
    "agent runs",
    "agent list",
    "task list",
    "task show 0001",
    "task check",
    "task create 'Add cart UNIQUE'",
    "feature list",
    "feature show A1",
    "feature status",
    "next",
    "next 0001 --dry-run",
    "workflow list",
    "message inbox --agent coder",
    "route status",
]
# These exit with 1 to report findings.
CHECK_COMMANDS = {"doctor", "task check"}
PAGES = [
    "",
    "sessions",
    "sessions?q=timeout",
    "session?agent=AGENT&id=SESSION",
    "findings?days=all",
    "routes",
    "runs",
    "review",
    "plan",
    "plan-file?id=0001",
]
TOOLS: dict[str, dict[str, str]] = {
    "next_step": {"id": "0001"},
    "task": {"id": "0001"},
    "tasks": {},
    "ranking": {},
    "feature_status": {},
    "search": {"text": "timeout"},
    "usage": {},
    "findings": {"since": "2020-01-01"},
    "dispatch": {"prompt": "Count the fruit", "agent": "echo"},
}


def populate_installation(rowel: Installation, size: Size) -> Callable[[str], str]:
    """Create the plan, runs and history. Return a function that replaces SESSION and AGENT."""
    rowel.write_settings(SETTINGS)
    write_plan(rowel.project, size.task_count, size.seed)
    (rowel.project / "empty.yaml").write_text(WORKFLOW)
    for index in range(size.run_count):
        task_id = f"{index % size.task_count + 1:04}"
        rowel.measure_command("agent", "run", "Count", "--agent", "echo", "--task", task_id)
        rowel.measure_command("workflow", "run", "empty.yaml")
        rowel.measure_command("message", "send", "Count", "--to", "coder")
    rowel.measure_command("history", "import")
    groups = rowel.read_json("history", "analyze", "--by", "session")["groups"]
    longest = max(groups, key=lambda group: group["requests"])
    return lambda text: text.replace("SESSION", longest["key"]).replace("AGENT", longest["source"])


@contextmanager
def prepare_commands(rowel: Installation, expand: Callable[[str], str]) -> Iterator[Operations]:
    """Yield an operation for each of `COMMANDS`."""

    def measure_command(command: str) -> float:
        exit_codes = (0, 1) if command in CHECK_COMMANDS else (0,)
        arguments = shlex.split(expand(command).replace("UNIQUE", str(time.monotonic_ns())))
        return rowel.measure_command(*arguments, exit_codes=exit_codes).milliseconds

    yield {f"rowel {command}".strip(): partial(measure_command, command) for command in COMMANDS}


@contextmanager
def prepare_pages(rowel: Installation, expand: Callable[[str], str]) -> Iterator[Operations]:
    """Start `rowel serve`, log in, and yield an operation for each of `PAGES`."""
    with start_dashboard(rowel) as dashboard:

        def measure_page(page: str) -> float:
            start = time.perf_counter()
            dashboard.fetch_page(expand(page))
            return (time.perf_counter() - start) * 1000

        yield {f"/{page}": partial(measure_page, page) for page in PAGES}


@contextmanager
def prepare_tools(rowel: Installation, _: Callable[[str], str]) -> Iterator[Operations]:
    """Start `rowel mcp`, and yield an operation for each of `TOOLS`."""
    with rowel.start_process("mcp") as process:

        def send_message(method: str, **fields: Any) -> None:
            message = json.dumps({"jsonrpc": "2.0", "method": method, **fields})
            print(message, file=process.stdin, flush=True)

        def measure_tool(name: str) -> float:
            start = time.perf_counter()
            send_message("tools/call", id=1, params={"name": name, "arguments": TOOLS[name]})
            response = json.loads(read_line(process))
            if "result" not in response or response["result"].get("isError"):
                raise BenchmarkError(f"tool {name} failed: {response}")
            return (time.perf_counter() - start) * 1000

        client = {"name": "benchmark", "version": "1"}
        parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send_message("initialize", id=0, params=parameters)
        read_line(process)
        send_message("notifications/initialized")
        yield {name: partial(measure_tool, name) for name in TOOLS}


def run(options: Options) -> None:
    """Print one table of milliseconds for each interface, with a column for each size."""
    interfaces = {"Command": prepare_commands, "Page": prepare_pages, "MCP tool": prepare_tools}
    tables: dict[str, dict[str, list[str]]] = {title: defaultdict(list) for title in interfaces}
    for size_name in options.size_names:
        size = SIZES[size_name]
        home = ensure_logs(options, size)
        with ExitStack() as stack:
            builds = [stack.enter_context(install_program(path, home)) for path in options.builds]
            populated = [(rowel, populate_installation(rowel, size)) for rowel in builds]
            for title, prepare in interfaces.items():
                with ExitStack() as servers:
                    by_build = [servers.enter_context(prepare(*each)) for each in populated]
                    for name in by_build[0]:
                        operations = [each[name] for each in by_build]
                        medians = measure_medians(operations, options.round_count)
                        tables[title][name].append(format_figure(medians))
    for title, rows in tables.items():
        header = [title, *(name.capitalize() for name in options.size_names)]
        print_table(header, ([f"`{name}`", *cells] for name, cells in rows.items()))
