"""Seeded random values, and the invented prose and source code that fill the logs."""

from __future__ import annotations

import base64
import itertools
import math
import random
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")
COMMON_WORDS = [
    "the",
    "to",
    "a",
    "and",
    "of",
    "in",
    "is",
    "that",
    "it",
    "for",
    "this",
    "with",
    "not",
    "on",
    "be",
    "as",
    "we",
    "if",
    "now",
    "file",
    "test",
    "error",
    "let",
    "from",
    "so",
    "but",
    "are",
    "can",
    "should",
    "will",
    "when",
    "then",
    "function",
    "change",
    "check",
    "run",
    "add",
    "use",
    "fix",
    "value",
    "type",
    "return",
    "call",
    "data",
    "code",
    "first",
    "need",
    "new",
    "all",
    "one",
    "each",
    "line",
    "path",
    "build",
    "update",
    "case",
    "missing",
    "config",
    "request",
    "result",
    "before",
    "after",
    "because",
    "only",
    "already",
    "still",
    "instead",
    "cache",
    "query",
    "parse",
    "index",
    "timeout",
    "retry",
    "schema",
    "handler",
    "module",
    "migration",
    "token",
    "session",
    "failed",
    "passes",
    "expected",
    "empty",
    "branch",
]
RARE_WORDS = ["naïve", "größe", "données", "→", "—", "✓", "設定", "ошибка", "🚀"]
ONSETS = [
    "b",
    "c",
    "d",
    "f",
    "g",
    "h",
    "j",
    "k",
    "l",
    "m",
    "n",
    "p",
    "r",
    "s",
    "t",
    "v",
    "w",
    "z",
    "br",
    "ch",
    "cl",
    "cr",
    "dr",
    "fl",
    "gr",
    "pl",
    "pr",
    "sh",
    "sk",
    "sp",
    "st",
    "th",
    "tr",
]
VOWELS = ["a", "e", "i", "o", "u", "a", "e", "i", "o", "ai", "ea", "io", "ou"]
CODAS = ["", "", "", "", "n", "r", "s", "t", "l", "m", "x", "ck", "nd", "st"]
CODE_LINES = [
    "",
    "",
    "}",
    "    }",
    "        }",
    "    });",
    'import { %s, %s } from "./%s";',
    "use crate::%s::%s;",
    "pub fn %s(%s: &%s) -> Result<%s> {",
    "export async function %s(%s, %s) {",
    "def %s(self, %s, %s=None):",
    "    let %s = %s.%s(&%s)?;",
    "    const %s = await %s(%s);",
    "        self.%s = %s",
    "    if (!%s.%s) {",
    "    for %s in %s.%s() {",
    '        return %s(%s, "%s");',
    "    // %s the %s before %s",
    "    %s: %s,",
    "        assert_eq!(%s.%s, %s);",
    "\t%s, err := %s.%s(ctx)",
    "    %s.%s(%s[%s]);",
    "            throw new Error(`%s: ${%s}`);",
    '    <div className="%s">{%s}</div>',
]


class Generator(random.Random):
    """A seeded random number generator with the distributions that the logs need."""

    def draw_bool(self, probability: float) -> bool:
        return self.random() < probability

    def draw_size(self, median: float, sigma: float, limit: int) -> int:
        """Return a log-normal integer from 1 to `limit`."""
        return max(1, min(limit, int(self.lognormvariate(math.log(median), sigma))))

    def draw_zipf(self, items: Sequence[T], count: int) -> list[T]:
        """Draw with frequency near 1/rank, by inverting the distribution function."""
        span, uniform = len(items) + 1.0, self.random
        return [items[int(span ** uniform()) - 1] for _ in range(count)]

    def draw_base64(self, length: int) -> str:
        return base64.b64encode(self.randbytes(length * 3 // 4)).decode()

    def draw_id(self, prefix: str) -> str:
        return prefix + base64.b64encode(self.randbytes(18), b"xY").decode()

    def draw_uuid(self, version: int = 4) -> str:
        h = self.randbytes(16).hex()
        return f"{h[:8]}-{h[8:12]}-{version}{h[13:16]}-a{h[17:20]}-{h[20:]}"


class Language:
    """An invented vocabulary and prose made of it."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        syllables = ["".join(parts) for parts in itertools.product(ONSETS, VOWELS, CODAS)]
        invented = (
            "".join(generator.choices(syllables, k=1 + (rank > 400) + generator.draw_bool(0.2)))
            for rank in range(60_000)
        )
        self.stems = list(dict.fromkeys(invented))
        self.words = COMMON_WORDS + self.stems[:300] + RARE_WORDS + self.stems[300:]

    def generate_identifier(self) -> str:
        parts = self.generator.draw_zipf(self.stems, self.generator.choice((1, 2, 2, 2, 3)))
        if self.generator.draw_bool(0.5):
            return "_".join(parts)
        return parts[0] + "".join(map(str.capitalize, parts[1:]))

    def generate_prose(self, characters: int) -> str:
        words = self.generator.draw_zipf(self.words, characters // 6 + 1)
        sentences, start = [], 0
        while start < len(words):
            end = start + self.generator.randrange(6, 22)
            sentences.append(
                " ".join(words[start:end]).capitalize() + (".\n\n" if end % 4 == 0 else ". ")
            )
            start = end
        return "".join(sentences).rstrip()


class Project:
    """A code base with its own identifiers, whose files are read again and again and edited."""

    def __init__(self, language: Language) -> None:
        self.language, self.generator = language, language.generator
        self.name = "-".join(self.generator.sample(language.stems, 2))
        self.cwd = f"/home/dev/src/{self.name}"
        self.has_hooks = self.generator.draw_bool(0.6)
        self.identifiers = [language.generate_identifier() for _ in range(20_000)]
        self.instructions = language.generate_prose(3000)
        self.recent: list[tuple[str, list[str]]] = []

    def fill_templates(self, templates: Sequence[str], lines: int) -> str:
        """Fill random templates from a small pool, as one file keeps reusing its own names."""
        text = "\n".join(self.generator.choices(templates, k=lines))
        slots = text.count("%s")
        pool = self.generator.draw_zipf(self.identifiers, slots // 3 + 1)
        pool += [f"{self.generator.getrandbits(28):x}" for _ in range(slots // 60)]
        return text % tuple(self.generator.choices(pool, k=slots))

    def generate_path(self) -> str:
        directory, name = self.generator.draw_zipf(self.identifiers, 2)
        return (
            f"{self.cwd}/src/{directory}/{name}.{self.generator.choice(('rs', 'ts', 'py', 'go'))}"
        )

    def create_file(self) -> tuple[str, list[str]]:
        file = (
            self.generate_path(),
            self.fill_templates(CODE_LINES, self.generator.draw_size(170, 1.0, 2000)).split("\n"),
        )
        self.recent = [file, *self.recent[:30]]
        return file

    def pick_file(self, reuse: float) -> tuple[str, list[str]]:
        return (
            self.generator.draw_zipf(self.recent, 1)[0]
            if self.recent and self.generator.draw_bool(reuse)
            else self.create_file()
        )
