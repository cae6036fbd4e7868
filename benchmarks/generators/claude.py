"""Generated Claude Code logs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .session import (
    Action,
    Json,
    LogDirectory,
    Session,
    build_diff_lines,
    draw_start_time,
    encode_json,
    estimate_tokens,
    format_time,
)
from .text import Generator, Project

CLAUDE_MODELS = (
    ["claude-opus-4-6"] * 4 + ["claude-sonnet-4-5-20250929"] * 3 + ["claude-opus-4-5-20251101"]
)
SUBAGENT_MODELS = ["claude-haiku-4-5-20251001", "claude-sonnet-4-5-20250929"]


class ClaudeSession(Session):
    """A Claude Code session or, given a parent and its Task call, one of its subagents."""

    def __init__(
        self,
        directory: LogDirectory,
        project: Project,
        clock: float,
        parent: ClaudeSession | None = None,
        task_id: str = "",
    ) -> None:
        super().__init__(
            directory,
            project,
            clock,
            project.generator.choice(SUBAGENT_MODELS if parent else CLAUDE_MODELS),
        )
        self.parent, self.task_id, self.can_delegate = parent, task_id, parent is None
        self.id: str = parent.id if parent else self.generator.draw_uuid()
        self.logs_progress: bool = parent.logs_progress if parent else self.generator.draw_bool(0.6)
        self.long_cache = parent is None and self.generator.draw_bool(0.5)
        self.project_directory = directory.root / project.cwd.replace("/", "-")
        self.last_uuid: str | None = None
        self.last_text = ""
        self.header: Json = {
            "isSidechain": parent is not None,
            "userType": "external",
            "cwd": project.cwd,
            "sessionId": self.id,
            "version": "2.1.39" if self.logs_progress else "2.0.76",
            "gitBranch": parent.header["gitBranch"]
            if parent
            else self.generator.choice(("main", project.language.generate_identifier())),
        }
        if parent:
            self.header["agentId"] = f"a{self.generator.getrandbits(64):016x}"

    def resume(self, earlier: ClaudeSession) -> None:
        """Replay an earlier session: same ids and times, but this session's id."""
        for line in earlier.lines:
            self.append_line(line.replace(earlier.id.encode(), self.id.encode()))
        self.last_uuid, self.new_tokens = (
            earlier.last_uuid,
            earlier.cached_tokens + earlier.new_tokens,
        )

    def log_record(self, kind: str, **body: Any) -> None:
        identity = {"uuid": self.generator.draw_uuid(), "timestamp": format_time(self.clock)}
        self.append_line(
            f"{encode_json({'parentUuid': self.last_uuid, **self.header, 'type': kind, **body, **identity})}\n".encode()
        )
        self.last_uuid = identity["uuid"]
        if self.parent and "message" in body:  # The parent's file repeats its subagent's messages.
            self.parent.clock = self.clock
            self.parent.log_progress(
                self.task_id,
                type="agent_progress",
                message={"type": kind, **body, **identity},
                normalizedMessages=[],
                agentId=self.header["agentId"],
            )

    def log_progress(self, call_id: str, **data: Any) -> None:
        if self.logs_progress:
            self.log_record("progress", data=data, toolUseID=call_id, parentToolUseID=call_id)

    def log_hook(self, event: str, call: Json) -> None:
        for _ in range(2 * self.project.has_hooks):
            self.log_progress(
                call["id"],
                type="hook_progress",
                hookEvent=event,
                hookName=f"{event}:{call['name']}",
                command="callback",
            )

    def log_prompt(self, text: str) -> None:
        self.log_record("user", message={"role": "user", "content": text})
        if not self.parent:
            backups = {
                path: {
                    "backupFileName": self.generator.draw_id("") + "@v1",
                    "version": 1,
                    "backupTime": format_time(self.clock),
                }
                for path, _ in self.project.recent[: self.generator.randrange(8)]
            }
            snapshot = {
                "messageId": self.last_uuid,
                "trackedFileBackups": backups,
                "timestamp": format_time(self.clock),
            }
            record = {
                "type": "file-history-snapshot",
                "messageId": self.last_uuid,
                "snapshot": snapshot,
                "isSnapshotUpdate": False,
            }
            self.append_line(f"{encode_json(record)}\n".encode())

    def log_compaction(self) -> None:
        logical_parent, self.last_uuid = self.last_uuid, None
        self.log_record(
            "system",
            subtype="compact_boundary",
            content="Conversation compacted",
            logicalParentUuid=logical_parent,
            compactMetadata={"trigger": "auto", "preTokens": self.cached_tokens + self.new_tokens},
        )
        self.log_record(
            "user",
            message={"role": "user", "content": self.generate_prose(12_000)},
            isCompactSummary=True,
        )

    def log_response(self, actions: Sequence[Action]) -> None:
        generator = self.generator
        blocks: list[Json] = []
        if generator.draw_bool(0.27):
            thought = self.generate_prose(generator.draw_size(320, 1.3, 28_000))
            blocks.append(
                {
                    "type": "thinking",
                    "thinking": thought,
                    "signature": generator.draw_base64(200 + len(thought)),
                }
            )
        if not actions or generator.draw_bool(0.55):
            self.last_text = self.generate_prose(
                generator.draw_size(100, 0.7, 4000)
                if actions
                else generator.draw_size(800, 1.1, 17_000)
            )
            blocks.append({"type": "text", "text": self.last_text})
        calls = [self.build_tool_call(action) for action in actions]
        blocks += calls

        uncached, read, write = (
            generator.choice((1, 1, 3, 3, 10, generator.randrange(400))),
            self.cached_tokens,
            self.new_tokens,
        )
        output = 30 + sum(
            estimate_tokens(len(str(b.get("input") or b.get("text") or b.get("thinking"))))
            for b in blocks
        )
        self.directory.totals.add_request(uncached, output, read, write, len(calls))
        self.cached_tokens, self.new_tokens = read + write, output

        message_id, request_id = generator.draw_id("msg_01"), generator.draw_id("req_011")
        for number, block in enumerate(
            blocks, 1
        ):  # One line a block; only the last has the final count.
            final = number == len(blocks)
            self.advance_clock(2.5)
            self.log_record(
                "assistant",
                message={
                    "model": self.model,
                    "id": message_id,
                    "type": "message",
                    "role": "assistant",
                    "content": [block],
                    "stop_reason": ("tool_use" if calls else "end_turn") if final else None,
                    "stop_sequence": None,
                    "usage": {
                        "input_tokens": uncached,
                        "cache_creation_input_tokens": write,
                        "cache_read_input_tokens": read,
                        "cache_creation": {
                            "ephemeral_5m_input_tokens": 0 if self.long_cache else write,
                            "ephemeral_1h_input_tokens": write if self.long_cache else 0,
                        },
                        "output_tokens": output if final else 2 * number,
                        "service_tier": "standard",
                    },
                },
                requestId=request_id,
            )
        for action, call in zip(actions, calls, strict=True):
            self.log_hook("PreToolUse", call)
            content, detail = self.build_tool_result(action, call["id"])
            self.new_tokens += (
                1500 if action.kind == "image" else estimate_tokens(len(str(content)))
            )
            result = {"tool_use_id": call["id"], "type": "tool_result", "content": content}
            if action.kind == "shell":
                result["is_error"] = action.failed
            self.log_record(
                "user",
                message={"role": "user", "content": [result]},
                **({} if self.parent else {"toolUseResult": detail}),
            )
            self.log_hook("PostToolUse", call)

    def build_tool_call(self, action: Action) -> Json:
        match action.kind:
            case "shell":
                name, arguments = (
                    "Bash",
                    {"command": action.target, "description": self.generate_prose(30)},
                )
            case "read" | "image":
                name, arguments = "Read", {"file_path": action.target}
            case "search":
                name, arguments = (
                    "Grep",
                    {"pattern": action.target, "path": self.project.cwd, "output_mode": "content"},
                )
            case "edit":
                name, arguments = (
                    "Edit",
                    {
                        "file_path": action.target,
                        "old_string": action.old,
                        "new_string": action.new,
                    },
                )
            case "write":
                name, arguments = "Write", {"file_path": action.target, "content": action.new}
            case "delegate":
                name, arguments = (
                    "Task",
                    {
                        "description": self.generate_prose(25),
                        "prompt": action.target,
                        "subagent_type": "general-purpose",
                    },
                )
        return {
            "type": "tool_use",
            "id": self.generator.draw_id("toolu_01"),
            "name": name,
            "input": arguments,
        }

    def build_tool_result(self, action: Action, call_id: str) -> tuple[Any, Any]:
        """Return what the model is shown, and the second copy kept in toolUseResult."""
        path, text = action.target, action.text
        if action.kind == "shell":
            for second in range(2, min(int(action.seconds), 12)):
                self.clock += 1
                self.log_progress(
                    call_id,
                    type="bash_progress",
                    output=text[:80],
                    fullOutput=text[: 80 * second],
                    elapsedTimeSeconds=second,
                )
        self.clock += action.seconds
        match action.kind:
            case "shell" if action.failed:
                return f"Exit code 1\n{text}", f"Error: Exit code 1\n{text}"
            case "shell":
                return text, {"stdout": text, "stderr": "", "interrupted": False, "isImage": False}
            case "read":
                lines = text.split("\n")
                file = {
                    "filePath": path,
                    "content": text,
                    "numLines": len(lines),
                    "startLine": 1,
                    "totalLines": len(lines),
                }
                return "\n".join([f"{n:6}→{line}" for n, line in enumerate(lines, 1)]), {
                    "type": "text",
                    "file": file,
                }
            case "image":
                image = {
                    "type": "image",
                    "source": {"type": "base64", "data": text, "media_type": "image/png"},
                }
                return [image], {"type": "image", "file": {"base64": text, "type": "image/png"}}
            case "search":
                return text, {"mode": "content", "numFiles": 0, "filenames": [], "content": text}
            case "edit":
                return f"Updated {path}.", {
                    "filePath": path,
                    "oldString": action.old,
                    "newString": action.new,
                    "originalFile": text,
                    "structuredPatch": [{"lines": build_diff_lines(action)}],
                    "userModified": False,
                    "replaceAll": False,
                }
            case "write":
                return f"Created {path}.", {
                    "type": "create",
                    "filePath": path,
                    "content": action.new,
                    "structuredPatch": [],
                }
            case "delegate":
                child = ClaudeSession(self.directory, self.project, self.clock, self, call_id)
                child.run_turn(action.target)
                agent_id = child.header["agentId"]
                child.write_log(
                    self.project_directory / self.id / "subagents" / f"agent-{agent_id}.jsonl"
                )
                content = [{"type": "text", "text": child.last_text}]
                return content, {
                    "status": "completed",
                    "prompt": action.target,
                    "agentId": agent_id,
                    "content": content,
                    "totalTokens": child.cached_tokens + child.new_tokens,
                }


def write_claude_logs(
    directory: LogDirectory, generator: Generator, projects: Sequence[Project], first_day: float
) -> None:
    earlier: ClaudeSession | None = None
    while not directory.is_full:
        if earlier and generator.draw_bool(0.08):
            session = ClaudeSession(
                directory, earlier.project, earlier.clock + generator.uniform(60, 7200)
            )
            session.resume(earlier)
        else:
            session = ClaudeSession(
                directory,
                generator.draw_zipf(projects, 1)[0],
                draw_start_time(generator, first_day),
            )
        session.run_turns(turn_count=generator.draw_size(3.5, 1.15, 200))
        session.write_log(session.project_directory / f"{session.id}.jsonl")
        directory.totals.sessions += 1
        earlier = session
