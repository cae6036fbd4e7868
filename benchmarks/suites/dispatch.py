"""The overhead of a dispatch and of a workflow step, and the delay of a fallback."""

import json
import subprocess
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import (
    BenchmarkError,
    Installation,
    Options,
    format_figure,
    install_program,
    measure_medians,
    print_table,
)

STEP_COUNT = 500
AGENT_NAMES = ["claude", "codex", "gemini", "opencode", "pi", "omp", "dsh"]


def measure_dispatch(rowel: Installation) -> float:
    """Return the milliseconds of `agent run` with `cat` as its executor."""
    return rowel.measure_command("agent", "run", "Count", "--agent", "echo").milliseconds


def measure_workflow_step(rowel: Installation) -> float:
    """Return the milliseconds of one empty shell step, with its journal record."""
    return rowel.measure_command("workflow", "run", "steps.yaml").milliseconds / STEP_COUNT


def measure_fallback(build: Path, agent: Path) -> float:
    """Return the milliseconds from a provider's quota error to the start of the next executor."""
    error_times: list[float] = []

    class QuotaErrorHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            error = {"message": "You exceeded your current quota.", "code": "insufficient_quota"}
            error_times.append(time.time())
            self.send_response_only(429)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"error": error}).encode())

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), QuotaErrorHandler) as provider,
        install_program(build) as rowel,
    ):
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        (rowel.bin_directory / agent.name).symlink_to(agent.resolve())
        subprocess.run(
            ["git", "init", "--quiet"], cwd=rowel.project, env=rowel.environment, check=True
        )
        rowel.environment |= {
            "MOCK_KEY": "mock-key",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        }
        rowel.write_settings(f"""
            fallback.chain = ["mock/deepseek-flash"]
            [providers.mock]
            protocol = "chat"
            base_url = "http://127.0.0.1:{provider.server_port}/v1"
            api_key_env = "MOCK_KEY"
            [executors.first]
            agent = "{agent.name}"
            gateway = true
            [executors.second]
            agent = "command"
            command = ["date", "+%s.%N"]
        """)
        report = rowel.read_json("agent", "run", "Count", "--agent", "coder")
        provider.shutdown()
    if not error_times:
        raise BenchmarkError(f"{agent.name} sent no request: {report}")
    return (float(report["stdout"]) - error_times[0]) * 1000


def run(options: Options) -> None:
    """Print milliseconds. The fallback is measured for each agent in the `--agents` directory."""
    steps = [{"kind": "shell", "options": {"command": ":"}}] * STEP_COUNT
    workflow = {
        "kind": "state-machine",
        "name": "steps",
        "initialState": "start",
        "terminalStates": ["done"],
        "states": [{"id": "start", "onEnter": steps}, {"id": "done"}],
        "transitions": [{"from": "start", "to": "done"}],
    }
    rows = []
    with ExitStack() as stack:
        builds = [stack.enter_context(install_program(path)) for path in options.builds]
        for rowel in builds:
            rowel.write_settings("[executors.echo]\nagent = 'command'\ncommand = ['cat']\n")
            (rowel.project / "steps.yaml").write_text(json.dumps(workflow))
        for name, measure, round_count in (
            ("`agent run`, with `cat` as the executor", measure_dispatch, 20 * options.round_count),
            ("An empty shell step of a workflow", measure_workflow_step, options.round_count),
        ):
            medians = measure_medians([partial(measure, rowel) for rowel in builds], round_count)
            rows.append([name, format_figure(medians, 2)])
    for name in AGENT_NAMES:
        if "agents" in options.peers and (agent := options.peers["agents"] / name).exists():
            operations = [partial(measure_fallback, build, agent) for build in options.builds]
            medians = measure_medians(operations, options.round_count)
            rows.append([f"Fallback from `{name}`", format_figure(medians, 0)])
    print_table(["Operation", "Milliseconds"], rows)
