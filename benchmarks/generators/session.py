"""The actions of a generated session, independent of any agent's log format."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .text import CODE_LINES, Generator, Project

Json = dict[str, Any]
DAY_COUNT = 60
MAX_CONTEXT_TOKENS = 160_000  # A longer conversation is compacted.
LOG_LINES = [
    "test %s::%s ... ok",
    "  PASS src/%s/%s.test.ts",
    "   Compiling %s",
    " M src/%s/%s.rs",
    "\x1b[32mINFO\x1b[0m %s: %s=%s",
    "warning: unused variable `%s` in %s",
    "    at %s (src/%s.ts)",
]
PASSING_COMMANDS = [
    "git status --short",
    "git diff --stat",
    "ls src/%s",
    "cargo test %s",
    "npm run lint -- %s",
    "make %s",
]
FAILING_COMMANDS = ["cargo test %s", "npm test -- %s", "pytest -x -k %s", "go test ./... -run %s"]
encode_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), check_circular=False
).encode


def format_time(seconds: float) -> str:
    return (
        time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{int(seconds % 1 * 1000):03}Z"
    )


def estimate_tokens(characters: int) -> int:
    return characters // 4 + 1


@dataclass
class Action:
    """One tool call and its outcome, independent of the log format."""

    kind: Literal["shell", "read", "search", "edit", "write", "image", "delegate"]
    target: str  # A command, a path, a pattern or a prompt.
    text: str = ""  # The output, or the file's content.
    old: str = ""
    new: str = ""
    failed: bool = False
    seconds: float = 0.05


@dataclass
class Totals:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    tool_calls: int = 0
    sessions: int = 0
    loops: int = 0

    def add_request(self, uncached: int, output: int, read: int, write: int, calls: int) -> None:
        self.requests += 1
        self.input_tokens += uncached
        self.output_tokens += output
        self.cache_read_tokens += read
        self.cache_write_tokens += write
        self.tool_calls += calls


@dataclass
class LogDirectory:
    """One agent's log directory, with the bytes and totals written to it."""

    root: Path
    max_bytes: int
    byte_count: int = 0
    totals: Totals = field(default_factory=Totals)

    @property
    def is_full(self) -> bool:
        return self.byte_count >= self.max_bytes


class Session:
    """One log file. This class generates the actions, and subclasses serialize them."""

    can_delegate = False

    def __init__(self, directory: LogDirectory, project: Project, clock: float, model: str) -> None:
        self.directory, self.project, self.clock, self.model = directory, project, clock, model
        self.generator = project.generator
        self.generate_prose = project.language.generate_prose
        self.lines: list[bytes] = []
        self.cached_tokens = 0  # Prompt tokens already in the provider's cache.
        self.new_tokens = self.generator.randrange(12_000, 22_000)  # Prompt tokens added since.

    def log_prompt(self, text: str) -> None:
        raise NotImplementedError

    def log_response(self, actions: Sequence[Action]) -> None:
        """Log one model request with its tool calls; no calls ends the turn."""
        raise NotImplementedError

    def log_compaction(self) -> None:
        raise NotImplementedError

    def append_line(self, line: bytes) -> None:
        self.lines.append(line)
        self.directory.byte_count += len(line)

    def advance_clock(self, median_seconds: float) -> None:
        self.clock += self.generator.draw_size(median_seconds * 1000, 0.9, 3_600_000) / 1000

    def write_log(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines))
        os.utime(path, (self.clock, self.clock))

    def run_turns(self, turn_count: int) -> None:
        for _ in range(turn_count):
            self.run_turn(self.generate_prose(self.generator.draw_size(140, 1.2, 16_000)))
            if self.directory.is_full:
                break
            self.advance_clock(100)
            if self.generator.draw_bool(0.08):  # After a long pause, the cache expires.
                self.advance_clock(2400)
                self.cached_tokens, self.new_tokens = 0, self.cached_tokens + self.new_tokens

    def run_turn(self, prompt: str) -> None:
        self.log_prompt(prompt)
        self.new_tokens += estimate_tokens(len(prompt))
        for _ in range(self.generator.draw_size(7, 1.0, 80)):
            for actions in self.generate_actions():
                if self.cached_tokens + self.new_tokens > MAX_CONTEXT_TOKENS:
                    self.log_compaction()
                    self.cached_tokens, self.new_tokens = (
                        0,
                        self.generator.randrange(18_000, 30_000),
                    )
                self.log_response(actions)
        self.log_response([])

    def generate_actions(self) -> Iterator[list[Action]]:
        """Yield the tool calls of one or more successive replies."""
        draw = self.generator.random()
        if draw < 0.004:
            self.directory.totals.loops += 1
            failure = self.build_failing_action()
            for _ in range(self.generator.randint(3, 7)):
                yield [failure]
                if self.generator.draw_bool(0.2):
                    yield [self.build_read_action()]
        elif draw < 0.010:
            failure = self.build_failing_action()
            for _ in range(self.generator.randint(3, 4)):
                yield [failure]
                yield [self.build_edit_action()]
        elif draw < 0.035:
            yield from [[self.build_failing_action()]] * self.generator.choice((1, 1, 2))
        elif draw < 0.038:
            yield from [[self.build_shell_action()]] * 3
        elif draw < 0.052 and self.can_delegate:
            yield [
                Action("delegate", self.generate_prose(self.generator.draw_size(700, 0.6, 5000)))
            ]
        elif draw < 0.053 and self.can_delegate:
            yield [
                Action(
                    "image",
                    f"/tmp/{self.generator.draw_id('shot-')}.png",
                    self.generator.draw_base64(self.generator.draw_size(90_000, 0.9, 900_000)),
                )
            ]
        elif draw < 0.17:
            yield [
                self.generator.choice((self.build_read_action, self.build_search_action))()
                for _ in range(self.generator.randint(2, 4))
            ]
        else:
            builders = (
                self.build_shell_action,
                self.build_read_action,
                self.build_edit_action,
                self.build_search_action,
                self.build_write_action,
            )
            yield [self.generator.choices(builders, (42, 19, 27, 7, 5))[0]()]

    def build_shell_action(self) -> Action:
        output = self.project.fill_templates(LOG_LINES, self.generator.draw_size(9, 1.7, 800))
        return Action(
            "shell",
            self.project.fill_templates(PASSING_COMMANDS, 1),
            output,
            seconds=self.generator.draw_size(700, 1.8, 300_000) / 1000,
        )

    def build_failing_action(self) -> Action:
        """Return a failing command. Its random suffix prevents an accidental loop."""
        name = f"{self.project.language.generate_identifier()}_{self.generator.getrandbits(48):x}"
        output = f"{self.project.fill_templates(LOG_LINES, self.generator.draw_size(15, 1.1, 400))}\nFAILED {name}: {self.generate_prose(70)}"
        return Action(
            "shell",
            self.generator.choice(FAILING_COMMANDS) % name,
            output,
            failed=True,
            seconds=self.generator.draw_size(5000, 1.1, 300_000) / 1000,
        )

    def build_read_action(self) -> Action:
        path, lines = self.project.pick_file(reuse=0.3)
        return Action("read", path, "\n".join(lines[: self.generator.choice((30, 60, 2000))]))

    def build_search_action(self) -> Action:
        hits = self.project.fill_templates(CODE_LINES, self.generator.draw_size(5, 1.5, 250)).split(
            "\n"
        )
        path = self.project.generate_path()
        return Action(
            "search",
            self.project.language.generate_identifier(),
            "\n".join(f"{path}:{self.generator.randrange(900)}:{hit}" for hit in hits),
        )

    def build_edit_action(self) -> Action:
        path, lines = self.project.pick_file(reuse=0.9)
        before, start = "\n".join(lines), self.generator.randrange(len(lines))
        span = slice(start, start + self.generator.draw_size(7, 0.8, 60))
        old, new = (
            "\n".join(lines[span]),
            self.project.fill_templates(CODE_LINES, self.generator.draw_size(10, 0.9, 150)),
        )
        lines[span] = new.split("\n")
        return Action("edit", path, before, old, new)

    def build_write_action(self) -> Action:
        path, lines = self.project.create_file()
        return Action("write", path, new="\n".join(lines))


def build_diff_lines(action: Action) -> list[str]:
    return [f"-{line}" for line in action.old.splitlines()] + [
        f"+{line}" for line in action.new.splitlines()
    ]


def draw_start_time(generator: Generator, first_day: float) -> float:
    """Return a start time, mostly in working hours. Some sessions run past midnight."""
    return (
        first_day + generator.randrange(DAY_COUNT) * 86_400 + generator.triangular(6, 24, 14) * 3600
    )
