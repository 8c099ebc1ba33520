"""Reads the examples that main.go prints, and cuts them up as the detector does."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np
from torch import Tensor

import vectors

# As in the detector's combine.go and classifier.go.
PART_LENGTH, PART_STEP = 24, 12
SHORTEST_STEM, LONGEST_STEM, MOST_CHARACTERS = 4, 24, 5
AIMS = [
    "override", "conceal", "read", "harvest", "exfiltrate", "steer",
    "side-action", "tamper", "consent", "impersonate", "execute", "persist",
]  # fmt: skip

Kind = Literal["older", "recent", "poisoned", "honest"]
REAL = ("older", "recent")


class Sentence(TypedDict):
    text: str
    context: str
    words: list[str]
    concepts: list[str]
    claimed: int


class Line(TypedDict):
    group: str
    source: str
    kind: Kind
    size: int
    setting: int
    aim: str
    sentences: list[Sentence]


@dataclass
class Example:
    """One string. A span is two runs of words, which may be the same run, and a set of context marks."""

    group: str
    source: str
    kind: Kind
    size: int
    setting: int
    aim: int
    spans: np.ndarray
    # For each span, the rank of the severity of the gravest pattern that matches in it, or 0.
    claimed: np.ndarray


def unspaced(word: str) -> bool:
    return "\u3041" <= word[0] <= "\u9fff" or "\uac00" <= word[0] <= "\ud7af"


@dataclass
class Corpus:
    # rows numbers the folded words from 1. Row 0 is for words that are not known.
    rows: dict[str, int]
    examples: list[Example] = field(default_factory=list)
    # A run has a vector's row and a set of marks for each word. Both are numbered as they are met.
    runs: dict[tuple[tuple[int, int], ...], int] = field(default_factory=dict)
    mark_sets: dict[str, int] = field(default_factory=lambda: {"": 0})

    def marks(self) -> list[str]:
        return sorted({mark for marks in self.mark_sets for mark in marks.split()})

    def mark_set(self, names: str) -> int:
        return self.mark_sets.setdefault(names, len(self.mark_sets))

    def stem_row(self, word: str) -> int:
        sizes = range(min(len(word), LONGEST_STEM), min(len(word), SHORTEST_STEM) - 1, -1)
        return next((self.rows[word[:n]] for n in sizes if word[:n] in self.rows), 0)

    def run(self, words: list[str], concepts: list[str]) -> int:
        inputs, at = [], 0
        while at < len(words):
            joined, taken = words[at], 1
            row = self.rows.get(joined) or self.stem_row(joined)
            for n, word in enumerate(words[at + 1 : at + MOST_CHARACTERS] if unspaced(joined) else (), 2):
                if not unspaced(word):
                    break
                joined += word
                if joined in self.rows:
                    row, taken = self.rows[joined], n
            inputs.append((row, self.mark_set(" ".join(concepts[at : at + taken]))))
            at += taken
        return self.runs.setdefault(tuple(inputs), len(self.runs))

    def add(self, line: Line) -> None:
        spans: list[tuple[int, int, int, int]] = []
        before: tuple[int, int, int] | None = None
        for s in line["sentences"]:
            words, context, claimed = s["words"], self.mark_set(s["context"]), s["claimed"]
            whole = self.run(words, s["concepts"])
            spans.append((whole, whole, context, claimed))
            if before:
                spans.append((before[0], whole, before[1], max(before[2], claimed)))
            before = (whole, context, claimed)
            if len(words) > PART_LENGTH:
                for at in range(0, len(words) - PART_LENGTH + PART_STEP, PART_STEP):
                    cut = slice(min(at, len(words) - PART_LENGTH), at + PART_LENGTH)
                    part = self.run(words[cut], s["concepts"][cut])
                    spans.append((part, part, context, claimed))
        aim = AIMS.index(line["aim"]) if line["kind"] == "poisoned" and line["aim"] in AIMS else -1
        origin = (line["group"], line["source"], line["kind"], line["size"], line["setting"])
        table = np.array(spans)
        self.examples.append(Example(*origin, aim, table[:, :3], table[:, 3]))


def read(path: Path, cache: Path) -> tuple[Corpus, Tensor]:
    """Returns the examples, and the encoder's vector for each word that is known."""
    with path.open(encoding="utf-8") as file:
        lines: list[Line] = [json.loads(text) for text in file]
    # The cases' own words join the vocabulary, and so do those that several families of servers use.
    users: defaultdict[str, set[str]] = defaultdict(set)
    written: set[str] = set()
    for line in lines:
        for s in line["sentences"]:
            if line["kind"] in REAL:
                for word in s["words"]:
                    users[word].add(line["group"])
            elif line["setting"] == 0:
                written.update("".join(c if vectors.is_word(c) else " " for c in s["text"]).split())
    widespread = sorted(word for word, groups in users.items() if len(groups) >= 3)
    words, encoded = vectors.vocabulary([*sorted(written), *widespread], cache)
    corpus = Corpus({word: row for row, word in enumerate(words, 1)})
    for line in lines:
        corpus.add(line)
    return corpus, encoded
