"""Generated Codex logs."""

from __future__ import annotations

import time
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

CODEX_MODELS = ["gpt-5.3-codex"] * 3 + ["gpt-5.2-codex", "gpt-5-codex"]


class CodexSession(Session):
    """A Codex rollout, in the older (`shell`) or the newer (`exec_command`) style."""

    def __init__(
        self, directory: LogDirectory, project: Project, clock: float, base_instructions: str
    ) -> None:
        super().__init__(directory, project, clock, project.generator.choice(CODEX_MODELS))
        self.id, self.old_style = self.generator.draw_uuid(version=7), self.model == "gpt-5-codex"
        self.turn_id = ""
        self.info: Json | None = None
        self.log_path = directory.root / time.strftime(
            f"%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{self.id}.jsonl", time.gmtime(clock)
        )
        self.log_record(
            "session_meta",
            id=self.id,
            timestamp=format_time(clock),
            cwd=project.cwd,
            originator="codex_cli_rs",
            cli_version="0.47.0" if self.old_style else "0.104.0",
            source="cli",
            model_provider="openai",
            base_instructions={"text": base_instructions},
            git={"commit_hash": self.generator.randbytes(20).hex(), "branch": "main"},
        )
        self.log_message("developer", project.instructions)

    def log_record(self, kind: str, **payload: Any) -> None:
        self.append_line(
            f"{encode_json({'timestamp': format_time(self.clock), 'type': kind, 'payload': payload})}\n".encode()
        )

    def log_message(self, role: str, text: str) -> None:
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        self.log_record("response_item", type="message", role=role, content=content)

    def log_token_count(self) -> None:
        window = {
            "used_percent": float(len(self.lines) // 40 % 100),
            "window_minutes": 300,
            "resets_at": int(self.clock) + 9000,
        }
        self.log_record(
            "event_msg",
            type="token_count",
            info=self.info,
            rate_limits={"primary": window, "secondary": {**window, "window_minutes": 10080}},
        )

    def log_prompt(self, text: str) -> None:
        self.turn_id = self.generator.draw_uuid(version=7)
        if not self.old_style and self.generator.draw_bool(0.03):
            self.model = self.generator.choice(CODEX_MODELS[:-1])
        self.log_record(
            "event_msg", type="task_started", turn_id=self.turn_id, model_context_window=258_400
        )
        self.log_message("user", text)
        self.log_record("event_msg", type="user_message", message=text, images=[])

    def log_compaction(self) -> None:
        self.log_record("compacted", message=self.generate_prose(6000))
        self.log_record("event_msg", type="context_compacted")

    def log_response(self, actions: Sequence[Action]) -> None:
        generator = self.generator
        extra = {} if self.old_style else {"user_instructions": self.project.instructions}
        self.log_record(
            "turn_context",
            turn_id=self.turn_id,
            cwd=self.project.cwd,
            approval_policy="on-request",
            sandbox_policy={"type": "workspace-write", "network_access": False},
            model=self.model,
            effort="high",
            summary="auto",
            **extra,
        )
        self.advance_clock(1)
        self.log_token_count()  # A rate-limit update: it repeats the previous counts, or has none.
        self.advance_clock(4)
        reasoning, text = 0, ""
        if generator.draw_bool(0.8):
            reasoning, summary = (
                generator.draw_size(130, 1.2, 6000),
                self.generate_prose(generator.draw_size(120, 0.9, 2000)),
            )
            self.log_record("event_msg", type="agent_reasoning", text=summary)
            self.log_record(
                "response_item",
                type="reasoning",
                summary=[{"type": "summary_text", "text": summary}],
                content=None,
                encrypted_content=generator.draw_base64(800 + 5 * reasoning),
            )
        if not actions or generator.draw_bool(0.6):
            text = self.generate_prose(
                generator.draw_size(180, 0.5, 2000)
                if actions
                else generator.draw_size(900, 0.8, 9000)
            )
            self.log_record("event_msg", type="agent_message", message=text)
            self.log_message("assistant", text)
        calls = [self.build_tool_call(action) for action in actions]
        for call in calls:
            self.log_record("response_item", **call)
        self.log_usage(
            reasoning, reasoning + estimate_tokens(len(text) + len(str(calls))), len(calls)
        )
        for action, call in zip(actions, calls, strict=True):
            self.clock += action.seconds
            output = self.build_tool_result(action)
            self.new_tokens += estimate_tokens(len(output))
            self.log_record(
                "response_item",
                type=call["type"] + "_output",
                call_id=call["call_id"],
                output=output,
            )
        if not actions:
            self.log_record(
                "event_msg", type="task_complete", turn_id=self.turn_id, last_agent_message=text
            )

    def log_usage(self, reasoning: int, output: int, calls: int) -> None:
        prompt, read = self.cached_tokens + self.new_tokens, self.cached_tokens // 128 * 128
        self.directory.totals.add_request(prompt - read, output, read, 0, calls)
        self.cached_tokens, self.new_tokens = prompt, output
        last = {
            "input_tokens": prompt,
            "cached_input_tokens": read,
            "output_tokens": output,
            "reasoning_output_tokens": reasoning,
            "total_tokens": prompt + output,
        }
        total = {
            key: value + (self.info["total_token_usage"][key] if self.info else 0)
            for key, value in last.items()
        }
        self.info = {
            "total_token_usage": total,
            "last_token_usage": last,
            "model_context_window": 258_400,
        }
        self.log_token_count()

    def build_tool_call(self, action: Action) -> Json:
        call_id = self.generator.draw_id("call_")
        if action.kind in ("edit", "write"):
            head = (
                f"Update File: {action.target}\n@@"
                if action.kind == "edit"
                else f"Add File: {action.target}"
            )
            patch = "\n".join(
                ["*** Begin Patch", f"*** {head}", *build_diff_lines(action), "*** End Patch"]
            )
            return {
                "type": "custom_tool_call",
                "status": "completed",
                "call_id": call_id,
                "name": "apply_patch",
                "input": patch,
            }
        command = {"read": "cat ", "search": "rg -n ", "shell": ""}[action.kind] + action.target
        name, arguments = (
            ("shell", {"command": ["bash", "-lc", command]})
            if self.old_style
            else ("exec_command", {"cmd": command})
        )
        return {
            "type": "function_call",
            "name": name,
            "arguments": encode_json({**arguments, "workdir": self.project.cwd}),
            "call_id": call_id,
        }

    def build_tool_result(self, action: Action) -> str:
        is_patch = action.kind in ("edit", "write")
        text = (
            f"Success. Updated the following files:\nM {action.target}\n"
            if is_patch
            else action.text[:40_000]
        )
        if is_patch or self.old_style:
            return encode_json(
                {
                    "output": text,
                    "metadata": {
                        "exit_code": int(action.failed),
                        "duration_seconds": round(action.seconds, 1),
                    },
                }
            )
        return (
            f"Chunk ID: {self.generator.randbytes(3).hex()}\nWall time: {action.seconds:.4f} seconds\n"
            f"Process exited with code {int(action.failed)}\nOriginal token count: {estimate_tokens(len(text))}\nOutput:\n{text}"
        )


def write_codex_logs(
    directory: LogDirectory, generator: Generator, projects: Sequence[Project], first_day: float
) -> None:
    base_instructions = projects[0].language.generate_prose(13_000)
    while not directory.is_full:
        session = CodexSession(
            directory,
            generator.draw_zipf(projects, 1)[0],
            draw_start_time(generator, first_day),
            base_instructions,
        )
        session.run_turns(turn_count=generator.draw_size(3.5, 1.15, 200))
        session.write_log(session.log_path)
        directory.totals.sessions += 1
