"""A program that prints and logs like Claude Code, with one request and tool call each second.

Each call's command is `make TASK-TIME`, with the time of the event in milliseconds.
"""

import itertools
import json
import os
import random
import sys
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

TOOL_OUTPUT_BYTES = 4_000


def main() -> None:
    """Run until the process is terminated."""
    sys.stdin.read()
    session_id = str(uuid.uuid4())
    task_id = os.environ["ROWEL_TASK"]
    log_path = Path.home() / f".claude/projects/shop-{task_id}/{session_id}.jsonl"
    log_path.parent.mkdir(parents=True, exist_ok=True)
    generator = random.Random(task_id)

    def emit_message(kind: str, message: dict[str, Any]) -> None:
        record = {"type": kind, "message": message | {"role": kind}, "uuid": str(uuid.uuid4())}
        print(json.dumps(record | {"session_id": session_id}), flush=True)
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record |= {"sessionId": session_id, "timestamp": timestamp, "cwd": os.getcwd()}
        with log_path.open("a") as log:
            print(json.dumps(record), file=log)

    print(json.dumps({"type": "system", "subtype": "init", "session_id": session_id}), flush=True)
    time.sleep(generator.random())
    for index in itertools.count():
        call_id = f"toolu_{task_id}_{index}"
        command = f"make {task_id}-{time.time_ns() // 1_000_000}"
        call = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": command}}
        usage = {"input_tokens": 10, "cache_read_input_tokens": 50_000, "output_tokens": 200}
        reply = {"id": f"msg_{task_id}_{index}", "model": "claude-sonnet-4-5", "usage": usage}
        emit_message("assistant", reply | {"content": [call], "stop_reason": "tool_use"})
        time.sleep(0.5)
        output = generator.randbytes(TOOL_OUTPUT_BYTES // 3).hex(" ")
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output}
        emit_message("user", {"content": [result]})
        time.sleep(0.5)


if __name__ == "__main__":
    main()
