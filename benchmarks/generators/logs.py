"""A generated home directory with Claude Code and Codex logs, and its exact totals.

All text is invented. The record shapes and their approximate sizes follow real logs.
"""

from __future__ import annotations

import json
import math
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from .claude import write_claude_logs
from .codex import write_codex_logs
from .session import LogDirectory
from .text import Generator, Language, Project

CLAUDE_SHARE = 0.7
PROJECT_COUNT = 14
FIRST_DAY = datetime(2026, 2, 1, tzinfo=UTC).timestamp()


def write_logs(home: Path, megabytes: int, seed: int) -> None:
    """Write at least `megabytes` of logs under `home`, and each agent's totals to `truth.json`.

    The same arguments give the same bytes.
    """
    generator = Generator(seed)
    language = Language(generator)
    projects = [Project(language) for _ in range(PROJECT_COUNT)]
    claude = LogDirectory(home / ".claude/projects", math.ceil(megabytes * 1e6 * CLAUDE_SHARE))
    codex = LogDirectory(home / ".codex/sessions", math.ceil(megabytes * 1e6 * (1 - CLAUDE_SHARE)))
    write_claude_logs(claude, generator, projects, FIRST_DAY)
    write_codex_logs(codex, generator, projects, FIRST_DAY)
    totals = {"claude": asdict(claude.totals), "codex": asdict(codex.totals)}
    (home / "truth.json").write_text(json.dumps(totals, indent=2) + "\n")
