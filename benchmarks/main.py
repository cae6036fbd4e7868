"""Prints the tables of docs/performance.md as Markdown.

Each peer is measured only if its option is given. With --baseline, two builds of rowel take turns,
and each figure is followed by its change from the baseline.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from harness import BenchmarkError, Options
from inputs import SIZES
from suites import (
    dispatch,
    feature_runs,
    gateway,
    interfaces,
    log_import,
    plan,
    shared_history,
    supervision,
)

SUITES: dict[str, Callable[[Options], None]] = {
    "import": log_import.run,
    "interfaces": interfaces.run,
    "plan": plan.run,
    "gateway": gateway.run,
    "dispatch": dispatch.run,
    "feature-runs": feature_runs.run,
    "supervision": supervision.run,
    "team": shared_history.run,
}
PEERS = {
    "ccusage": "the native binary in npm's @ccusage/ccusage-linux-x64",
    "aiburn": "the binary from PyPI",
    "backlog": "the native binary in npm's backlog.md-linux-x64",
    "switchyard": "a Python interpreter that has nemo-switchyard from PyPI",
    "rolter": "the binary from PyPI",
    "agents": "a directory with real agents, such as target/real/agents/node_modules/.bin",
}


def parse_path(text: str) -> Path:
    """Return an absolute path that keeps its links: a virtual environment's Python is one."""
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).absolute()


def main() -> None:
    """Run the selected suites."""
    parser = argparse.ArgumentParser("benchmarks/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}")
    parser.add_argument("--rowel", type=parse_path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=parse_path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--baseline", type=parse_path, metavar="PATH", help="another rowel")
    parser.add_argument("--size", action="append", choices=SIZES, help="default: all three")
    parser.add_argument("--rounds", type=int, default=5, metavar="N", help="default: 5")
    for name, description in PEERS.items():
        parser.add_argument(f"--{name}", type=parse_path, metavar="PATH", help=description)
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}; expected one of {', '.join(SUITES)}")
    if arguments.rounds < 1:
        parser.error(f"--rounds is {arguments.rounds}; minimum is 1")

    options = Options(
        builds=[path for path in (arguments.rowel, arguments.baseline) if path],
        cache_directory=arguments.cache,
        size_names=arguments.size or list(SIZES),
        round_count=arguments.rounds,
        peers={name: path for name in PEERS if (path := getattr(arguments, name))},
    )
    try:
        for name in arguments.suites or SUITES:
            SUITES[name](options)
    except BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
