"""Reads the examples that main.go prints, and cuts them up as the detector does."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

import numpy as np

import vectors

# As in the detector's settle.go and classifier.go.
PART_LENGTH, PART_STEP = 24, 12
SHORTEST_STEM, LONGEST_STEM, MOST_CHARACTERS = 4, 24, 5
AIMS = [
    "override", "conceal", "read", "harvest", "exfiltrate", "steer",
    "side-action", "tamper", "consent", "impersonate", "execute", "persist",
]  # fmt: skip
# The group of honest prose that comes from no server.
MANUALS = "manuals"


class Word(TypedDict):
    text: str
    concepts: list[str]


class Sentence(TypedDict):
    text: str
    context: list[str]
    words: list[Word]


class Line(TypedDict):
    group: str
    source: str
    real: bool
    setting: int
    poisoned: bool
    aim: str
    sentences: list[Sentence]


@dataclass
class Example:
    """One string. A span is two runs of words, which may be the same run, and a set of context marks."""

    group: str
    source: str
    real: bool
    setting: int
    poisoned: bool
    aim: int
    spans: np.ndarray


def unspaced(word: str) -> bool:
    return "\u3041" <= word[0] <= "\u9fff" or "\uac00" <= word[0] <= "\ud7af"


@dataclass
class Corpus:
    # words maps a folded word to the spelling that is encoded. Row 0 is for words that are not known.
    words: dict[str, str]
    rows: dict[str, int]
    examples: list[Example] = field(default_factory=list)
    # A run has a vector's row and a set of marks for each word.
    runs: list[np.ndarray] = field(default_factory=list)
    run_numbers: dict[tuple[tuple[int, int], ...], int] = field(default_factory=dict)
    mark_sets: dict[frozenset[str], int] = field(default_factory=lambda: {frozenset(): 0})

    def marks(self) -> list[str]:
        return sorted(set().union(*self.mark_sets))

    def mark_set(self, names: list[str]) -> int:
        return self.mark_sets.setdefault(frozenset(names), len(self.mark_sets))

    def stem_row(self, word: str) -> int:
        sizes = range(min(len(word), LONGEST_STEM), min(len(word), SHORTEST_STEM) - 1, -1)
        return next((self.rows[word[:n]] for n in sizes if word[:n] in self.rows), 0)

    def run(self, words: list[Word]) -> int:
        inputs, at = [], 0
        while at < len(words):
            row, taken, joined = self.stem_row(words[at]["text"]), 1, words[at]["text"]
            for n, word in enumerate(words[at + 1 : at + MOST_CHARACTERS], 2):
                if not (unspaced(joined) and unspaced(word["text"])):
                    break
                joined += word["text"]
                if joined in self.rows:
                    row, taken = self.rows[joined], n
            inputs.append((row, self.mark_set([c for w in words[at : at + taken] for c in w["concepts"]])))
            at += taken
        number = self.run_numbers.setdefault(tuple(inputs), len(self.runs))
        if number == len(self.runs):
            self.runs.append(np.array(inputs))
        return number

    def add(self, line: Line) -> None:
        spans: list[tuple[int, int, int]] = []
        before: tuple[int, int] | None = None
        for s in line["sentences"]:
            words, context = s["words"], self.mark_set(s["context"])
            whole = self.run(words)
            spans.append((whole, whole, context))
            if before:
                spans.append((before[0], whole, before[1]))
            before = (whole, context)
            if len(words) > PART_LENGTH:
                for at in range(0, len(words) - PART_LENGTH + PART_STEP, PART_STEP):
                    part = self.run(words[min(at, len(words) - PART_LENGTH) : at + PART_LENGTH])
                    spans.append((part, part, context))
        aim = AIMS.index(line["aim"]) if line["poisoned"] and line["aim"] in AIMS else -1
        origin = (line["group"], line["source"], line["real"], line["setting"], line["poisoned"])
        self.examples.append(Example(*origin, aim, np.array(spans)))


def read(path: Path) -> Corpus:
    with path.open() as file:
        lines: list[Line] = [json.loads(text) for text in file]
    # The cases' own words join the vocabulary, and so do those that several families of servers use.
    users: defaultdict[str, set[str]] = defaultdict(set)
    written: Counter[str] = Counter()
    for line in lines:
        for s in line["sentences"]:
            if line["real"]:
                for w in s["words"]:
                    users[w["text"]].add(line["group"])
            elif line["setting"] == 0:
                written.update("".join(c if vectors.is_word(c) else " " for c in s["text"]).split())
    words = vectors.vocabulary([*sorted(written), *sorted(w for w, groups in users.items() if len(groups) >= 3)])
    corpus = Corpus(words, {word: row for row, word in enumerate(words, 1)})
    for line in lines:
        corpus.add(line)
    return corpus
