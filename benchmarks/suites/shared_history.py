"""Pushes to a PostgreSQL database, and queries over 10 million generated requests."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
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
from inputs import SIZES, ensure_logs

# Adds 200,000 sessions of 50 requests on 200 machines in June 2026. Queries read only the sums by
# quarter hour, so the requests themselves are not stored.
POPULATE_SQL = """
INSERT INTO rowel.machines (user_name, name, pushed)
SELECT 'user' || n % 100, 'machine' || n, now() FROM generate_series(1, 200) n;
CREATE TEMPORARY TABLE generated AS
SELECT n AS session, (SELECT max(id) FROM rowel.machines) - n % 200 AS machine,
       1780272000000 + n::bigint * 7919 % 2800 * 900000 AS time FROM generate_series(1, 200000) n;
INSERT INTO rowel.sessions SELECT session, 'claude', 'project' || session % 300 FROM generated;
INSERT INTO rowel.copies SELECT machine, session, 0, 'project' || session % 300 FROM generated;
INSERT INTO rowel.quarter_hours
SELECT session, time + part * 900000, CASE part WHEN 0 THEN 10 ELSE 20 END, 2000, 9000, 900000,
       40000, 0, 20, 0, 0, 900000000000, machine, 'model' || session % 8
FROM generated, generate_series(0, 2) part;
INSERT INTO rowel.findings
SELECT session, session, time, 9000, 50000000000, 4000, machine, 'loop' FROM generated;
ANALYZE;
"""
QUERIES = ["report --team", "analyze --team --by day", "analyze --team --by user"]


@contextmanager
def start_postgres() -> Iterator[tuple[str, Callable[[str], None]]]:
    """Start a server with default settings. Yield its URL, and a function that executes SQL."""
    candidates = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    bin_directory = os.environ.get("POSTGRES_BIN") or (candidates and candidates[-1])
    if not bin_directory:
        raise BenchmarkError("cannot find PostgreSQL: install it, or set POSTGRES_BIN")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="rowel-postgres-") as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(name: str, *arguments: str) -> None:
            environment = {"PGDATA": "data", "PGHOST": directory, "PGUSER": "benchmark"}
            command = [f"{bin_directory}/{name}", *arguments]
            subprocess.run(
                command,
                cwd=directory,
                env=environment,
                user=user,
                stdout=subprocess.DEVNULL,
                check=True,
            )

        run_program("initdb", "--username=benchmark", "--auth=trust", "--encoding=UTF8")
        run_program("pg_ctl", "start", "-l", "log", "-o", f"-h '' -k {directory}")
        try:
            url = f"postgres://benchmark@/postgres?host={directory}"
            yield url, lambda sql: run_program("psql", "--dbname=postgres", "--command", sql)
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")


def measure_history_command(rowel: Installation, command: str) -> float:
    """Return the milliseconds of `rowel history COMMAND`."""
    return rowel.measure_command("history", *command.split()).milliseconds


def run(options: Options) -> None:
    """Print milliseconds. Each build has its own server, and pushes 1 GB of imported logs."""
    home = ensure_logs(options, SIZES["usual"])
    with ExitStack() as stack:
        builds = [stack.enter_context(install_program(path, home)) for path in options.builds]
        first_pushes = []
        for rowel in builds:
            rowel.environment["ROWEL_TEAM_URL"], execute_sql = stack.enter_context(start_postgres())
            measure_history_command(rowel, "import")
            first_pushes.append(measure_history_command(rowel, "push"))
            execute_sql(POPULATE_SQL)
        rows = [["First `push` (one run)", format_figure(first_pushes, 0)]]
        for command in ["push", *(f"{query} --since 2026-06-01" for query in QUERIES)]:
            operations = [partial(measure_history_command, rowel, command) for rowel in builds]
            medians = measure_medians(operations, options.round_count)
            rows.append([f"`{command}`", format_figure(medians, 0)])
    print_table(["`rowel history`", "Milliseconds"], rows)
