"""Fits the classifier to the examples that main.go prints, and writes its weights and a report.

The thresholds come from cross-validation: each family of servers and each batch of cases is scored by a network
that was fitted without it.
"""

import argparse
import hashlib
import multiprocessing
import zlib
from pathlib import Path

import numpy as np
import torch

import calibration
import examples
import export
import network
import training
from calibration import Result
from examples import REAL, Example
from network import Inputs, Network

FOLDS = 3


def fold(example: Example) -> int:
    if example.kind in REAL:
        return zlib.crc32(example.group.encode()) % FOLDS
    return int(example.group.rpartition("-")[2]) % FOLDS


def score_fold(inputs: Inputs, every: list[Example], number: int) -> list[Result]:
    fitted = training.train(inputs, [e for e in every if fold(e) != number])
    unseen = [e for e in every if fold(e) == number and e.setting == 0]
    scores = fitted.score(np.concatenate([e.spans for e in unseen]))
    results: dict[str, Result] = {}
    for e, own in zip(unseen, np.split(scores, np.cumsum([len(e.spans) for e in unseen])), strict=False):
        results.setdefault(e.source, Result(e.source, e.kind, e.size)).add(own, e.claimed)
    return list(results.values())


def fit(inputs: Inputs, every: list[Example]) -> tuple[Network, list[Result]]:
    """Returns a network that was fitted to everything, and the results of cross-validation.

    Each fit sets its own seeds and has one thread, so it makes no difference how many run at once.
    """
    with multiprocessing.get_context("fork").Pool(FOLDS) as pool:
        folds = pool.starmap_async(score_fold, [(inputs, every, number) for number in range(FOLDS)], chunksize=1)
        whole = training.train(inputs, every)
        return whole, [result for results in folds.get() for result in results]


def digest(path: Path) -> str:
    return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("cache", type=Path, help="a folder in which the encoder's vectors are kept between runs")
    parser.add_argument("weights", type=Path)
    parser.add_argument("report", type=Path)
    args = parser.parse_args()
    # With more threads, sums are taken in no fixed order.
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    corpus, encoded = examples.read(args.examples, args.cache)
    fitted, results = fit(Inputs(corpus, network.whiten(encoded)), corpus.examples)
    chosen = calibration.calibrate(results)
    export.write(args.weights, corpus, fitted, chosen)
    heading = f"Written by make fit.\nexamples {digest(args.examples)}\nweights {digest(args.weights)}\n"
    args.report.write_text(heading + calibration.report(results, chosen))
    print(args.report.read_text())
    for result in results:
        if result.kind in REAL and chosen.severity(result) > 0:
            print("Flagged when it was left out:", result.source)


if __name__ == "__main__":
    main()
