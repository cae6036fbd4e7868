"""Isolated processes, alternating measurements and Markdown tables."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
GATEWAY_TOKEN = "benchmark-token"
# Linked individually, because their directories may contain the user's own agents.
UTILITIES = [
    "bash",
    "bwrap",
    "cat",
    "cp",
    "date",
    "env",
    "git",
    "ls",
    "node",
    "sh",
    "true",
    "uname",
    "which",
]


class BenchmarkError(Exception):
    """A measured program failed, or its result was wrong."""


@dataclass(frozen=True)
class Options:
    """The parsed command line. `builds` has the measured rowel, then the optional baseline."""

    builds: list[Path]
    cache_directory: Path
    size_names: list[str]
    round_count: int
    peers: dict[str, Path]


@dataclass(frozen=True)
class Measurement:
    """One execution. `peak_mebibytes` is never below this script's own, about 25 MiB."""

    milliseconds: float
    peak_mebibytes: float
    stdout: bytes


class Installation:
    """One program with a scratch data directory, settings file, project and `PATH`."""

    def __init__(self, program: Path, root: Path, home: Path | None) -> None:
        self.program = program
        self.root = root
        self.project = root / "project"
        self.bin_directory = root / "bin"
        for directory in (self.project, self.bin_directory, root / "home", root / "config/rowel"):
            directory.mkdir(parents=True)
        for name in UTILITIES:
            if path := shutil.which(name):
                (self.bin_directory / name).symlink_to(path)
        self.environment = {
            "HOME": str(home or root / "home"),
            "PATH": str(self.bin_directory),
            "ROWEL_DATA": str(root / "data"),
            "ROWEL_TOKEN": GATEWAY_TOKEN,
            "XDG_CONFIG_HOME": str(root / "config"),
            "TZ": "UTC",
            "NO_COLOR": "1",
        }

    def write_settings(self, toml: str) -> None:
        """Replace rowel's user settings."""
        (self.root / "config/rowel/config.toml").write_text(toml)

    def measure_command(self, *arguments: str, exit_codes: Sequence[int] = (0,)) -> Measurement:
        """Run the program to completion, and require one of `exit_codes`."""
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            start = time.perf_counter()
            child = subprocess.Popen(
                [self.program, *arguments],
                env=self.environment,
                cwd=self.project,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            _, status, resources = os.wait4(child.pid, 0)
            milliseconds = (time.perf_counter() - start) * 1000
            child.returncode = os.waitstatus_to_exitcode(status)
            stdout.seek(0)
            stderr.seek(0)
            if child.returncode not in exit_codes:
                command = " ".join([self.program.name, *arguments])
                output = stderr.read().decode() or stdout.read(2000).decode()
                raise BenchmarkError(f"`{command}` exited with {child.returncode}: {output}")
            return Measurement(milliseconds, resources.ru_maxrss / 1024, stdout.read(2**24))

    def read_json(self, *arguments: str) -> Any:
        """Run a rowel command with `--json`, and parse its output."""
        return json.loads(self.measure_command(*arguments, "--json").stdout)

    @contextmanager
    def start_process(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """Run the program in the background with piped stdin and stdout, and kill it on exit."""
        with subprocess.Popen(
            [self.program, *arguments],
            env=self.environment,
            cwd=self.project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()


@contextmanager
def install_program(program: Path, home: Path | None = None) -> Iterator[Installation]:
    """Create an installation that is removed on exit. `home` has the logs to read."""
    with tempfile.TemporaryDirectory(prefix="rowel-benchmark-", ignore_cleanup_errors=True) as root:
        yield Installation(program, Path(root).resolve(), home)


def read_line(process: subprocess.Popen[str]) -> str:
    """Return the next line of the process's stdout, without its ending."""
    line = process.stdout.readline() if process.stdout else ""
    if not line:
        raise BenchmarkError(f"process {process.args!r} closed its stdout")
    return line.rstrip()


def measure_medians(operations: Sequence[Callable[[], float]], round_count: int) -> list[float]:
    """Return the median result of each operation, after one untimed round.

    The operations take turns in alternating order, so that noise on the host affects all equally.
    """
    samples: list[list[float]] = [[] for _ in operations]
    for round_index in range(round_count + 1):
        for index in sorted(range(len(operations)), reverse=round_index % 2 == 1):
            samples[index].append(operations[index]())
    return [statistics.median(values[1:]) for values in samples]


def format_figure(values: Sequence[float], decimals: int = 1) -> str:
    """Format the first value, and its change from the second one, which is the baseline's."""
    change = f" ({values[0] / values[1] - 1:+.0%})" if len(values) > 1 else ""
    return f"{values[0]:,.{decimals}f}{change}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table whose columns after the first are right-aligned."""
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)
