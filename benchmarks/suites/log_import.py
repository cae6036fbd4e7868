"""The first and later runs of `history analyze`, beside ccusage and aiburn."""

import json
import statistics
from collections import defaultdict
from pathlib import Path

from harness import (
    BenchmarkError,
    Measurement,
    Options,
    format_figure,
    install_program,
    print_table,
)
from inputs import SIZES, ensure_logs

LATER_RUN_COUNT = 20
PEER_ARGUMENTS = {
    "ccusage": ["daily", "--json", "--offline", "--by-agent", "--timezone", "UTC"],
    "aiburn": ["daily", "--json"],
}
# Each program's names for the keys of truth.json.
TOTAL_KEYS = {
    "rowel": {
        "requests": "requests",
        "input_tokens": "inputTokens",
        "output_tokens": "outputTokens",
        "cache_read_tokens": "cacheReadTokens",
        "cache_write_tokens": "cacheWriteTokens",
        "tool_calls": "toolCalls",
    },
    "ccusage": {"input_tokens": "inputTokens", "output_tokens": "outputTokens"},
    "aiburn": {"input_tokens": "input", "output_tokens": "output"},
}


def verify_totals(name: str, measurement: Measurement, home: Path) -> Measurement:
    """Return `measurement` if its output has the totals that the generator wrote."""
    agents = json.loads((home / "truth.json").read_bytes()).values()
    report = json.loads(measurement.stdout)
    rows = [report["totals"]] if "totals" in report else report["groups"]
    for truth_key, key in TOTAL_KEYS[name].items():
        expected = sum(agent[truth_key] for agent in agents)
        if (actual := sum(row[key] for row in rows)) != expected:
            raise BenchmarkError(f"{name} reports {key} {actual}; expected {expected}")
    return measurement


def measure_rowel(build: Path, home: Path) -> dict[str, list[Measurement]]:
    """Measure each stage of an import into an empty data directory."""
    analyze = ("history", "analyze", "--json")
    with install_program(build, home) as rowel:
        first_run = verify_totals("rowel", rowel.measure_command(*analyze), home)
        # Also waits for the background import, so that it competes with no later measurement.
        text_import = rowel.measure_command("history", "import")
        later_runs = [rowel.measure_command(*analyze) for _ in range(LATER_RUN_COUNT)]
        verify_totals("rowel", later_runs[-1], home)
        return {
            "rowel, first run": [first_run],
            "rowel, then importing the text": [text_import],
            "rowel, later runs": later_runs,
            "rowel, first report": [rowel.measure_command("history", "report", "--json")],
        }


def run(options: Options) -> None:
    """Print time and peak memory for each size."""
    for size_name in options.size_names:
        home = ensure_logs(options, SIZES[size_name])
        samples: dict[str, dict[Path, list[Measurement]]] = defaultdict(dict)
        for round_index in range(options.round_count + 1):
            if round_index == 1:  # The first round only fills the page cache.
                samples.clear()
            for build in options.builds[:: -1 if round_index % 2 == 0 else 1]:
                for stage, measurements in measure_rowel(build, home).items():
                    samples[stage].setdefault(build, []).extend(measurements)
            for name in sorted(PEER_ARGUMENTS.keys() & options.peers.keys()):
                with install_program(options.peers[name], home) as peer:
                    result = verify_totals(name, peer.measure_command(*PEER_ARGUMENTS[name]), home)
                samples[name].setdefault(peer.program, []).append(result)
        rows = []
        for name, by_program in samples.items():
            runs = by_program.values()
            times = [statistics.median(each.milliseconds for each in run) for run in runs]
            memory = [statistics.median(each.peak_mebibytes for each in run) for run in runs]
            rows.append([name, format_figure(times), format_figure(memory, 0)])
        print_table([f"Import, {size_name}", "Milliseconds", "Peak MiB"], rows)
