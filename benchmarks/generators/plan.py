"""Generated plans: features and tasks in rowel's format, or the same tasks for Backlog.md.

A task has about 6 KB, belongs to a feature, and may depend on earlier tasks of that feature.
"""

from __future__ import annotations

import json
import random
import string
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

TASKS_PER_FEATURE = 12
CHILDREN_PER_GROUP = 9
START = datetime(2026, 1, 5, 9)
VERBS = [
    "add",
    "cache",
    "check",
    "count",
    "export",
    "index",
    "merge",
    "move",
    "print",
    "rename",
    "retry",
    "show",
    "sort",
    "split",
    "store",
    "trim",
]
NOUNS = [
    "address",
    "basket",
    "buyer",
    "cart",
    "coupon",
    "courier",
    "discount",
    "invoice",
    "label",
    "ledger",
    "order",
    "parcel",
    "payment",
    "price",
    "receipt",
    "refund",
    "review",
    "seller",
    "shelf",
    "stock",
    "supplier",
    "tax",
    "voucher",
    "warehouse",
]
FILLERS = [
    "the",
    "a",
    "each",
    "every",
    "no",
    "its",
    "when",
    "after",
    "before",
    "unless",
    "and",
    "or",
    "for",
    "with",
    "from",
    "is",
    "stays",
    "needs",
    "keeps",
]
BACKLOG_STATUSES = {
    "backlog": "To Do",
    "todo": "To Do",
    "blocked": "To Do",
    "wip": "In Progress",
    "testing": "In Progress",
    "done": "Done",
    "cancelled": "Done",
}

SPUR_CONFIG = """\
version: "1.1"
name: shop
tasks:
  active: docs/tasks2
  folders:
    docs/tasks: {baseCounter: 0, label: Old}
    docs/tasks2: {baseCounter: 0, label: Current}
features:
  dir: docs/features
"""

BACKLOG_CONFIG = """\
project_name: "shop"
default_status: "To Do"
statuses: ["To Do", "In Progress", "Done"]
labels: []
date_format: yyyy-mm-dd hh:mm
remote_operations: false
auto_commit: false
filesystem_only: true
check_active_branches: false
task_prefix: "task"
"""


@dataclass
class Task:
    number: int
    name: str
    status: str
    feature: str
    dependencies: list[int]
    requirements: list[str]
    steps: list[str]
    background: str
    design: str
    notes: str

    @property
    def wbs(self) -> str:
        return f"{self.number:04}"

    @property
    def created_at(self) -> datetime:
        return START + timedelta(hours=self.number)

    @property
    def is_built(self) -> bool:
        return self.status in ("testing", "done")

    @property
    def checkbox(self) -> str:
        return "[x]" if self.is_built else "[ ]"


@dataclass
class Feature:
    id: str
    name: str
    goal: str
    progress: float  # The share of its tasks that are closed.
    tasks: list[Task] = field(default_factory=list)

    @property
    def is_group(self) -> bool:
        return len(self.id) == 1

    @property
    def status(self) -> str:
        statuses = {task.status for task in self.tasks}
        if statuses <= {"backlog", "todo"}:
            return "backlog"
        return "done" if statuses <= {"done", "cancelled"} else "active"


class PlanGenerator(random.Random):
    """A seeded generator of names, prose and dependencies."""

    def generate_title(self) -> str:
        return f"{self.choice(VERBS).capitalize()} the {' '.join(self.sample(NOUNS, 2))}"

    def generate_sentence(self) -> str:
        words = self.choices(FILLERS * 2 + NOUNS + VERBS, k=self.randint(8, 18))
        return " ".join(words).capitalize() + "."

    def generate_sentences(self, min_count: int, max_count: int) -> list[str]:
        return [self.generate_sentence() for _ in range(self.randint(min_count, max_count))]

    def generate_prose(self, paragraphs: int) -> str:
        return "\n\n".join(" ".join(self.generate_sentences(4, 8)) for _ in range(paragraphs))

    def generate_feature(self, id: str) -> Feature:
        progress = self.choice((0, 0.3, 0.5, 0.8, 1))
        return Feature(
            id,
            f"{' '.join(self.sample(NOUNS, 2)).capitalize()} {id}",
            self.generate_prose(1),
            progress,
        )

    def generate_task(self, number: int, feature: Feature, position: float) -> Task:
        """Return a task at the relative `position` (0 to 1) in its feature."""
        earlier = [task for task in feature.tasks[-4:] if task.status != "cancelled"]
        dependencies = self.sample(earlier, min(len(earlier), self.choice((0, 1, 1, 2))))
        if position < feature.progress:
            status = "cancelled" if self.random() < 0.05 else "done"
        elif any(task.status != "done" for task in dependencies):
            status = self.choice(("todo", "todo", "backlog"))
        else:
            status = self.choice(("backlog", "todo", "todo", "wip", "wip", "testing", "blocked"))
        numbers = sorted(task.number for task in dependencies)
        return Task(
            number,
            self.generate_title(),
            status,
            feature.id,
            numbers,
            requirements=self.generate_sentences(3, 6),
            steps=self.generate_sentences(4, 8),
            background=self.generate_prose(3),
            design=self.generate_prose(5),
            notes=self.generate_prose(2),
        )

    def generate_features(self, tasks: int) -> list[Feature]:
        """Return the groups, then their child features, which have `tasks` tasks in total."""
        digits = range(1, CHILDREN_PER_GROUP + 1)
        ids = [f"{letter}{digit}" for letter in string.ascii_uppercase for digit in digits]
        leaves = [self.generate_feature(id) for id in ids[: max(1, tasks // TASKS_PER_FEATURE)]]
        for index in range(tasks):
            feature_index, position = divmod(index * len(leaves), tasks)
            leaves[feature_index].tasks.append(
                self.generate_task(index + 1, leaves[feature_index], position / tasks)
            )
        return [
            self.generate_feature(id) for id in sorted({leaf.id[0] for leaf in leaves})
        ] + leaves


def format_slug(name: str) -> str:
    return name.lower().replace(" ", "-")


def format_time(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z")


def format_numbered_lines(pattern: str, lines: list[str]) -> str:
    return "\n".join(pattern.format(number, line) for number, line in enumerate(lines, 1))


def render_scenarios(title: str, tasks: list[Task]) -> str:
    scenarios = [
        f"  Scenario: R{number} — {task.name} ({task.wbs})\n    Given an open shop\n"
        "    When a buyer comes\n    Then the change shows\n"
        for number, task in enumerate(tasks, 1)
    ]
    return f"```gherkin\nFeature: {title}\n{''.join(scenarios)}```"


def render_document(
    front_matter: list[str], heading: str, level: str, sections: dict[str, str]
) -> str:
    body = [heading, *(f"{level} {name}\n{text}".rstrip() for name, text in sections.items())]
    return "\n".join(["---", *front_matter, "---", "", "\n\n".join(filter(None, body)), ""])


def render_task(task: Task) -> str:
    front_matter = [
        "schema_version: 1",
        f'name: "{task.name}"',
        f"status: {task.status}",
        "template: feature-impl",
        f"feature_id: {task.feature}",
        "priority: P2",
        "tags: []",
        f"dependencies: {json.dumps([f'{number:04}' for number in task.dependencies])}",
        f'created_at: "{format_time(task.created_at)}"',
        f'updated_at: "{format_time(task.created_at)}"',
    ]
    results = {
        "Solution": "The change is in `src/shop.py:1`.",
        "Testing": "`pytest`: all passed.",
        "Review": "| Priority | Finding | File:Line | Disposition |\n| --- | --- | --- | --- |\n"
        "| P4 | A name could be clearer. | `src/shop.py:1` | Accepted |",
    }
    return render_document(
        front_matter,
        f"## {task.wbs}. {task.name}",
        "###",
        {
            "Background": task.background,
            "Requirements": format_numbered_lines(
                f"- {task.checkbox} R{{}}. {{}}", task.requirements
            ),
            "Acceptance Criteria": render_scenarios(task.name, [task]),
            "Design": task.design,
            "Plan": "\n".join(f"- {task.checkbox} {step}" for step in task.steps),
            **(results if task.is_built else {}),
            "History": f"- {format_time(task.created_at)} created (system)",
            "Notes": task.notes,
        },
    )


def render_feature(feature: Feature) -> str:
    front_matter = [
        "schema_version: 1",
        f'id: "{feature.id}"',
        f'name: "{feature.name}"',
        f"status: {feature.status}",
        "priority: P2",
        f"tags: [{'group' if feature.is_group else ''}]",
        f'created_at: "{format_time(START)}"',
        f'updated_at: "{format_time(START)}"',
    ]
    rows = [f"| {task.wbs} | {task.name} | {task.status} |" for task in feature.tasks]
    table = (
        ["| WBS | Task | Status |", "| --- | ---- | ------ |", *rows]
        if rows
        else ["_No linked tasks._"]
    )
    task_table = [
        "<!-- AUTO-GENERATED by spur feature refresh -->",
        *table,
        "<!-- END AUTO-GENERATED -->",
    ]
    return render_document(
        front_matter,
        f"# {feature.id}: {feature.name}",
        "##",
        {
            "Goal": feature.goal,
            "Scope": f"- In: {feature.name.lower()}, in `src/shop.py`\n- Out: everything else",
            "Acceptance Criteria": render_scenarios(feature.name, feature.tasks)
            if feature.tasks
            else "",
            "Tasks": "\n".join(task_table),
            "Notes": "",
            "History": "",
        },
    )


def render_backlog_task(task: Task) -> str:
    front_matter = [
        f"id: TASK-{task.number}",
        f"title: {task.name}",
        f"status: {BACKLOG_STATUSES[task.status]}",
        "assignee: []",
        f"created_date: '{task.created_at:%Y-%m-%d %H:%M}'",
        f"labels: [{task.feature}]",
        f"dependencies: [{', '.join(f'TASK-{number}' for number in task.dependencies)}]",
        "priority: medium",
    ]
    criteria = format_numbered_lines(f"- {task.checkbox} #{{}} {{}}", task.requirements)
    return render_document(
        front_matter,
        "",
        "##",
        {
            "Description": f"{task.background}\n\n{render_scenarios(task.name, [task])}\n\n{task.design}",
            "Acceptance Criteria": f"<!-- AC:BEGIN -->\n{criteria}\n<!-- AC:END -->",
            "Implementation Plan": format_numbered_lines("{}. {}", task.steps),
            "Implementation Notes": task.notes,
        },
    )


def render_files(features: list[Feature], tasks: list[Task]) -> dict[str, str]:
    files = {".spur/config.yaml": SPUR_CONFIG, "src/shop.py": 'NAME = "shop"\n'}
    for feature in features:
        files[f"docs/features/{feature.id}_{format_slug(feature.name)}.md"] = render_feature(
            feature
        )
    for task in tasks:
        directory = "docs/tasks" if task.number <= len(tasks) // 2 else "docs/tasks2"
        files[f"{directory}/{task.wbs}_{format_slug(task.name)}.md"] = render_task(task)
    return files


def render_backlog_files(tasks: list[Task]) -> dict[str, str]:
    files = {"backlog/config.yml": BACKLOG_CONFIG}
    for task in tasks:
        files[f"backlog/tasks/task-{task.number} - {task.name.replace(' ', '-')}.md"] = (
            render_backlog_task(task)
        )
    return files


def write_plan(directory: Path, task_count: int, seed: int, *, for_backlog: bool = False) -> None:
    """Write a plan of at most 9,999 tasks. The same arguments give the same bytes."""
    features = PlanGenerator(seed).generate_features(task_count)
    tasks = [task for feature in features for task in feature.tasks]
    files = render_backlog_files(tasks) if for_backlog else render_files(features, tasks)
    for name, text in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
