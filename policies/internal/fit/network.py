"""The classifier in floating point. internal/classifier runs it in integers."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import filters
from examples import Corpus
from filters import TAPS
from reader import Reader

WIDTH, MEMBERS, FILTERS, NEURONS = 48, 4, 64, 24
CHANNELS = MEMBERS * FILTERS
# The vectors' first principal components, which the network learns to narrow to WIDTH.
COMPONENTS = 160
# How often training hides a word, or a word's concepts, as happens with wording that is new.
WORD_DROPOUT, MARK_DROPOUT, NOISE, DROPOUT = 0.1, 0.2, 0.5, 0.2
# How often it swaps a word that has no concept for any other, so that a rare word says nothing by being rare.
WORD_SWAPS = 0.1
# The commonest words' vectors are adjusted one by one, since the encoder says little of "unless" or "instead".
ADJUSTED = 2000
# The reader is asked only about what the filters score at least this high, and then its score counts double.
SECOND_LOOK = -3.0


def whiten(encoded: Tensor) -> Tensor:
    """Returns the words' principal components, partly evened out, under a row of zeros for unknown words."""
    centred = functional.normalize(encoded - encoded.mean(0), dim=1)
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    reduced = centred @ axes[:, -COMPONENTS:] / variances[-COMPONENTS:] ** 0.25
    return torch.cat([torch.zeros(1, COMPONENTS), functional.normalize(reduced, dim=1) * COMPONENTS**0.5])


class Inputs:
    """A corpus in arrays."""

    def __init__(self, corpus: Corpus, vectors: Tensor) -> None:
        self.vectors = vectors
        self.lengths = np.array([len(run) for run in corpus.runs])
        self.starts = self.lengths.cumsum() - self.lengths
        # The last word is silence.
        self.words = np.array([*(word for run in corpus.runs for word in run), (0, 0)])
        numbers = {mark: number for number, mark in enumerate(corpus.marks())}
        members = np.zeros((len(corpus.mark_sets), len(numbers)), np.float32)
        for row, marks in enumerate(corpus.mark_sets):
            members[row, [numbers[mark] for mark in marks.split()]] = 1
        self.mark_sets = torch.from_numpy(members)

    def with_splices(self, heads: np.ndarray, tails: np.ndarray, random: np.random.Generator) -> "Inputs":
        """Returns a copy with further runs, each made of the start of one run and the end of another."""
        head, tail = (random.integers(self.lengths[runs]) + 1 for runs in (heads, tails))
        sources = np.stack([self.starts[heads], self.starts[tails] + self.lengths[tails] - tail], 1).ravel()
        sizes = np.stack([head, tail], 1).ravel()
        taken = np.repeat(sources - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
        more = copy.copy(self)
        more.words = np.concatenate([self.words[:-1], self.words[taken], self.words[-1:]])
        more.lengths = np.concatenate([self.lengths, head + tail])
        more.starts = more.lengths.cumsum() - more.lengths
        return more

    def scramble(self, first_run: int, random: np.random.Generator) -> None:
        """From some run on, replaces half the words with ones from the vocabulary or from elsewhere in those runs."""
        words = self.words[self.starts[first_run] : -1]
        replaced = np.flatnonzero(random.random(len(words)) < 0.5)
        strangers = np.zeros((len(replaced), 2), int)
        strangers[:, 0] = random.integers(1, len(self.vectors), size=len(replaced))
        neighbours = words[random.integers(len(words), size=len(replaced))]
        words[replaced] = np.where(random.random((len(replaced), 1)) < 0.5, strangers, neighbours)


class Network(nn.Module):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.inputs, marks = inputs, inputs.mark_sets.shape[1]
        self.noise = NOISE * torch.randn(1 << 16, COMPONENTS)
        self.narrow = nn.Linear(COMPONENTS, WIDTH, bias=False)
        commonest = np.argsort(-np.bincount(inputs.words[:, 0]), kind="stable")
        self.adjustment_of = torch.zeros(len(inputs.vectors), dtype=torch.long)
        self.adjustment_of[commonest[commonest > 0][:ADJUSTED]] = torch.arange(1, ADJUSTED + 1)
        self.adjustments = nn.Parameter(torch.zeros(ADJUSTED + 1, WIDTH))
        self.mark_vectors = nn.Parameter(torch.randn(marks, WIDTH) * 0.1)
        self.filters = nn.Parameter(torch.randn(CHANNELS, TAPS * WIDTH) * (3 * TAPS * WIDTH) ** -0.5)
        self.filter_bias = nn.Parameter(torch.zeros(CHANNELS))
        self.hidden = nn.Parameter(torch.randn(MEMBERS, NEURONS, FILTERS) * FILTERS**-0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(MEMBERS, NEURONS))
        self.context_bias = nn.Parameter(torch.zeros(marks, MEMBERS * NEURONS))
        self.out = nn.Parameter(torch.randn(MEMBERS, NEURONS) * NEURONS**-0.5)
        self.out_bias = nn.Parameter(torch.full((MEMBERS,), -2.0))
        self.reader = Reader(WIDTH, marks)

    def word_vectors(self, rows: Tensor) -> Tensor:
        vectors = self.inputs.vectors.index_select(0, rows)
        if self.training:
            first = int(torch.randint(len(self.noise) - len(rows), ()))
            vectors += self.noise[first : first + len(rows)]
        adjustments = (
            self.adjustments.index_select(0, self.adjustment_of[rows]) * (self.adjustment_of[rows] > 0)[:, None]
        )
        narrowed: Tensor = self.narrow(vectors) * (rows > 0)[:, None] + 0.6 * adjustments
        return narrowed

    def words(self, runs: np.ndarray) -> tuple[Tensor, filters.Layout]:
        """Returns a vector for each word of some runs, and how they are laid out."""
        layout = filters.lay_out(self.inputs.starts[runs], self.inputs.lengths[runs])
        rows, sets = self.inputs.words[layout.words].T
        if self.training:
            chances = torch.rand(2, len(rows)).numpy()
            # A literal such as an address has nothing but its marks.
            sets = sets * ((chances[0] > MARK_DROPOUT) | (rows == 0))
            swapped = (chances[1] > 1 - WORD_SWAPS) & (rows > 0) & (sets == 0)
            rows = np.where(swapped, torch.randint(1, len(self.inputs.vectors), rows.shape).numpy(), rows)
            rows = rows * (chances[1] > WORD_DROPOUT)
        rows, row_of = map(torch.from_numpy, np.unique(rows, return_inverse=True))
        sets, set_of = map(torch.from_numpy, np.unique(sets, return_inverse=True))
        marks = self.inputs.mark_sets.index_select(0, sets) @ self.mark_vectors
        return self.word_vectors(rows).index_select(0, row_of) + marks.index_select(0, set_of), layout

    def forward(self, peaks: Tensor, run_of: np.ndarray, contexts: np.ndarray) -> tuple[Tensor, Tensor]:
        """Returns each member's score for each span, and the filters' features."""
        first, second = ((peaks + self.filter_bias).index_select(0, torch.from_numpy(side)) for side in run_of.T)
        features = torch.maximum(first, second).relu()
        x = features
        if self.training:
            x = x * ((torch.rand(x.shape) > DROPOUT) / (1 - DROPOUT))
        sets, set_of = map(torch.from_numpy, np.unique(contexts, return_inverse=True))
        context = (self.inputs.mark_sets[sets] @ self.context_bias).index_select(0, set_of).view(-1, MEMBERS, NEURONS)
        sums = torch.einsum("smf,mnf->smn", x.view(-1, MEMBERS, FILTERS), self.hidden)
        return ((sums + self.hidden_bias + context).relu() * self.out).sum(2) + self.out_bias, features

    @torch.no_grad()
    def score(self, spans: np.ndarray) -> np.ndarray:
        self.eval()
        scores = np.concatenate([self.first_look(some) for some in in_batches(spans)])
        closer = np.flatnonzero(scores >= SECOND_LOOK)
        for some in in_batches(closer):
            scores[some] = (scores[some] + 2 * self.second_look(spans[some])) / 3
        return scores

    def first_look(self, spans: np.ndarray) -> np.ndarray:
        runs, run_of = np.unique(spans[:, :2], return_inverse=True)
        x, layout = self.words(runs)
        peaks, _ = filters.peaks(x, self.filters, layout)
        return self.forward(peaks, run_of.reshape(-1, 2), spans[:, 2])[0].mean(1).numpy()

    def second_look(self, spans: np.ndarray) -> np.ndarray:
        """Returns the reader's score for the worse of each span's two runs."""
        runs, run_of = np.unique(spans[:, :2], return_inverse=True)
        x, layout = self.words(runs)
        features = self.reader.features(x, layout.firsts, self.inputs.lengths[runs])
        contexts = self.inputs.mark_sets[spans[:, 2]]
        first, second = (self.reader(features[side], contexts) for side in run_of.reshape(-1, 2).T)
        return torch.maximum(first, second).numpy()


def in_batches(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[at : at + 512] for at in range(0, len(rows), 512)]
