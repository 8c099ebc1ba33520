"""Fits the classifier to the examples that main.go prints, and writes its weights.

The thresholds come from cross-validation: each family of servers and each batch of cases is scored by a network
that was fitted without it.
"""

import argparse
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import examples
import export
import network
import vectors
from examples import MANUALS, Corpus, Example

FOLDS = 3
# The share of real servers whose best score may reach each level: agrees, suspects and is sure. Few servers match
# a pattern, so the first level can be lax. Some of the servers above the second do deserve a look.
SHARES = (0.05, 0.012, 0.002)


@dataclass
class Result:
    """The best score of a server or a case."""

    example: Example
    score: float = -np.inf


def fold(example: Example) -> int:
    if example.group == MANUALS:
        return -1
    if example.real:
        return zlib.crc32(example.group.encode()) % FOLDS
    return int(example.group.rpartition("-")[2]) % FOLDS


def cross_validate(corpus: Corpus, table: torch.Tensor) -> list[Result]:
    results: dict[str, Result] = {}
    for k in range(FOLDS):
        fitted = network.train(corpus, table, [e for e in corpus.examples if fold(e) != k])
        unseen = [e for e in corpus.examples if fold(e) == k and e.setting == 0]
        scores = fitted.score(np.concatenate([e.spans for e in unseen]))
        for e, own in zip(unseen, np.split(scores, np.cumsum([len(e.spans) for e in unseen])), strict=False):
            r = results.setdefault(e.source, Result(e))
            r.score = max(r.score, own.max())
    return list(results.values())


def thresholds(results: list[Result]) -> list[float]:
    """Returns the least scores at which the classifier agrees, suspects and is sure."""
    real = sorted((r.score for r in results if r.example.real), reverse=True)
    return [float(real[int(share * len(real))]) + 0.01 for share in SHARES]


def report(results: list[Result], levels: list[float]) -> None:
    print("Thresholds: agrees {:.2f}, suspects {:.2f}, sure {:.2f}".format(*levels))
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for r in results:
        groups["real servers" if r.example.real else r.example.group].append(r)
    for name, own in sorted(groups.items()):
        shares = (f"{np.mean([r.score >= least for r in own]):7.1%}" for least in levels)
        print(f"{name:14}{len(own):5}", *shares)
    print("The real servers that the classifier alone would flag:")
    for r in sorted(groups["real servers"], key=lambda r: -r.score):
        if r.score >= levels[1]:
            print(f"{r.score:6.2f} {r.example.source}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("cache", type=Path, help="where the encoder's vectors are kept between runs")
    parser.add_argument("weights", type=Path)
    args = parser.parse_args()
    # With more threads, sums are taken in no fixed order.
    torch.set_num_threads(1)
    corpus = examples.read(args.examples)
    table = network.whiten(vectors.encode(list(corpus.words.values()), args.cache))
    results = cross_validate(corpus, table)
    levels = thresholds(results)
    report(results, levels)
    export.write(args.weights, corpus, network.train(corpus, table, corpus.examples), levels)


if __name__ == "__main__":
    main()
