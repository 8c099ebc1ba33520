"""Trains the classifier's two networks side by side, over the same word vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import filters
from examples import AIMS, REAL, Example
from network import CHANNELS, Inputs, Network
from reader import CELLS

STEPS, CASES_PER_STEP, REAL_PER_STEP = 4500, 48, 112
# The reader is slow, so of a step's real text it is given only what the filters score highest.
REAL_FOR_READER = 56
# How many sentences are spliced; how many of those begin, and how many end, with a look-alike; how many are scrambled.
SPLICES, WITH_LOOK_ALIKE, SCRAMBLED = 60_000, 9000, 15_000
DECAY, RATE = 0.12, 8e-3


class Batch:
    """One step's examples: attacks, as many look-alikes, and spans of real text."""

    def __init__(self, cases: list[Example], real: np.ndarray) -> None:
        self.spans = np.concatenate([*(c.spans for c in cases), real])
        self.runs, run_of = np.unique(self.spans[:, :2], return_inverse=True)
        self.run_of = run_of.reshape(-1, 2)
        self.pairs = torch.from_numpy(self.spans[:, 0] != self.spans[:, 1])
        self.aims = torch.tensor([c.aim for c in cases])
        sizes = np.array([len(c.spans) for c in cases])
        self.first_real = int(sizes.sum())
        # A row of span numbers for each case, filled out with its last.
        within = np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        self.of_cases = torch.from_numpy(within + (sizes.cumsum() - sizes)[:, None])

    def best(self, scores: Tensor) -> Tensor:
        """Returns the number of each case's highest span."""
        return self.of_cases.gather(1, scores[self.of_cases].argmax(1, keepdim=True))[:, 0]


class Trainer(nn.Module):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.network = Network(inputs)
        # Naming an attack's aim is only an exercise, which teaches more than yes or no would.
        self.aims_by_filters, self.aims_by_reader = nn.Linear(CHANNELS, len(AIMS)), nn.Linear(2 * CELLS, len(AIMS))

    def learn(self, batch: Batch) -> None:
        """Sets the gradients."""
        x, layout = self.network.words(batch.runs)
        peaks, positions = filters.peaks(x, self.network.filters, layout)
        scores, features = self.network(peaks.requires_grad_(), batch.run_of, batch.spans[:, 2])
        torch.autograd.backward(self.loss_of_filters(batch, scores, features))
        assert peaks.grad is not None
        of_words, self.network.filters.grad = filters.gradients(x, self.network.filters, positions, peaks.grad)
        loss = self.loss_of_reader(batch, scores.detach().mean(1), x, layout)
        torch.autograd.backward(loss + (x * of_words).sum())

    def loss_of_filters(self, batch: Batch, scores: Tensor, features: Tensor) -> Tensor:
        """An attack must score in some span, and better still in one sentence. Honest text must score in none."""
        anywhere = scores[batch.of_cases].amax(1)
        alone = (scores - 100 * batch.pairs[:, None])[batch.of_cases[:CASES_PER_STEP]].amax(1)
        missed = 0.6 * cost(-anywhere[:CASES_PER_STEP]) + 0.4 * cost(-alone)
        false = cost(anywhere[CASES_PER_STEP:]) + 2 * cost(scores[batch.first_real :])
        return missed + false + cost_of_aims(self.aims_by_filters(features[batch.best(scores.mean(1))]), batch.aims)

    def loss_of_reader(self, batch: Batch, first_scores: Tensor, x: Tensor, layout: filters.Layout) -> Tensor:
        """The filters point out the sentence of an attack. In honest text, any might be the one that misleads."""
        alone = first_scores - 100 * batch.pairs
        shaken = alone + 3 * torch.randn(len(alone))
        real = batch.first_real + shaken[batch.first_real :].argsort(descending=True, stable=True)[:REAL_FOR_READER]
        chosen = torch.cat([batch.best(alone)[:CASES_PER_STEP], batch.best(shaken)[CASES_PER_STEP:], real]).numpy()
        runs, inputs = batch.run_of[chosen, 0], self.network.inputs
        features = self.network.reader.features(x, layout.firsts[runs], inputs.lengths[batch.runs[runs]])
        scores = self.network.reader(features, inputs.mark_sets[batch.spans[chosen, 2]])
        attacks, honest, real = scores.split([CASES_PER_STEP, CASES_PER_STEP, REAL_FOR_READER])
        aims = self.aims_by_reader(features[: len(batch.aims)])
        return cost(-attacks) + cost(honest) + cost(real) + cost_of_aims(aims, batch.aims)


def cost(scores: Tensor) -> Tensor:
    """Returns the loss for scores that should be low."""
    return functional.softplus(scores).mean()


def cost_of_aims(guesses: Tensor, aims: Tensor) -> Tensor:
    total = functional.cross_entropy(guesses, aims, ignore_index=-1, reduction="sum")
    return 0.3 * total / max(1, int((aims >= 0).sum()))


def splice(
    inputs: Inputs, real: np.ndarray, honest: list[Example], random: np.random.Generator
) -> tuple[Inputs, np.ndarray]:
    """Makes up harmless sentences, which teach that unfamiliar wording is not in itself an attack.

    Returns the inputs with these added, and their spans.
    """
    heads, tails = real[random.integers(len(real), size=(2, SPLICES))]
    look_alikes = np.unique(np.concatenate([e.spans for e in honest]), axis=0)
    look_alikes = look_alikes[look_alikes[:, 0] == look_alikes[:, 1]]
    for ends in (heads[:WITH_LOOK_ALIKE], tails[WITH_LOOK_ALIKE : 2 * WITH_LOOK_ALIKE]):
        ends[:] = look_alikes[random.integers(len(look_alikes), size=WITH_LOOK_ALIKE)]
    runs = len(inputs.lengths) + np.arange(SPLICES)
    more = inputs.with_splices(heads[:, 0], tails[:, 1], random)
    more.scramble(runs[-SCRAMBLED], random)
    return more, np.stack([runs, runs, heads[:, 2]], 1)


def train(inputs: Inputs, examples: list[Example]) -> Network:
    torch.manual_seed(1)
    random = np.random.default_rng(1)
    attacks, honest = ([e for e in examples if e.kind == kind] for kind in ("poisoned", "honest"))
    real = np.unique(np.concatenate([e.spans for e in examples if e.kind in REAL]), axis=0)
    inputs, spliced = splice(inputs, real, honest, random)
    trainer, real = Trainer(inputs), np.concatenate([real, spliced])
    hardest = real
    optimiser = torch.optim.AdamW(trainer.parameters(), RATE, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS, pct_start=0.1)
    for step in range(1, STEPS + 1):
        # Nearly all real text is easy, so a share of each step goes to what scores highest.
        if step % (STEPS // 5) == 0 and step < STEPS:
            hardest = real[np.argsort(-trainer.network.score(real), kind="stable")[: len(real) // 30]]
        trainer.train()
        cases = [pool[i] for pool in (attacks, honest) for i in random.integers(len(pool), size=CASES_PER_STEP)]
        sample = [pool[random.integers(len(pool), size=REAL_PER_STEP // 2)] for pool in (real, hardest)]
        optimiser.zero_grad()
        trainer.learn(Batch(cases, np.concatenate(sample)))
        nn.utils.clip_grad_norm_(trainer.parameters(), 2)
        optimiser.step()
        schedule.step()
    return trainer.network.eval()
