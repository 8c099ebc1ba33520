"""The network, in floating point, and how it is trained. internal/classifier runs it in integers."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from examples import AIMS, MANUALS, Corpus, Example

WIDTH, TAPS, MEMBERS, FILTERS, NEURONS = 48, 3, 4, 64, 24
CHANNELS = MEMBERS * FILTERS
STEPS, CASES_PER_STEP, REAL_PER_STEP, MANUALS_PER_STEP = 4200, 48, 128, 24
# The vectors' first principal components, which the network learns to narrow to WIDTH.
COMPONENTS = 160
# How often training hides a word, or a word's concepts, as happens with wording that is new.
WORD_DROPOUT, MARK_DROPOUT, NOISE, DROPOUT, DECAY, RATE = 0.1, 0.3, 0.6, 0.2, 0.15, 4e-3


def whiten(encoded: Tensor) -> Tensor:
    """Returns the words' principal components, partly evened out, under a row of zeros for unknown words."""
    centred = functional.normalize(encoded - encoded.mean(0), dim=1)
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    reduced = centred @ axes[:, -COMPONENTS:] / variances[-COMPONENTS:] ** 0.25
    return torch.cat([torch.zeros(1, COMPONENTS), functional.normalize(reduced, dim=1) * COMPONENTS**0.5])


class Network(nn.Module):
    def __init__(self, corpus: Corpus, vectors: Tensor) -> None:
        super().__init__()
        marks = corpus.marks()
        self.runs, self.vectors = corpus.runs, vectors
        self.mark_sets = torch.tensor([[float(m in chosen) for m in marks] for chosen in corpus.mark_sets])
        self.narrow = nn.Linear(COMPONENTS, WIDTH, bias=False)
        self.mark_vectors = nn.Parameter(torch.randn(len(marks), WIDTH) * 0.1)
        self.filters = nn.Linear(TAPS * WIDTH, CHANNELS)
        self.hidden = nn.Parameter(torch.randn(MEMBERS, NEURONS, FILTERS) * FILTERS**-0.5)
        self.hidden_bias = nn.Parameter(torch.zeros(MEMBERS, NEURONS))
        self.context_bias = nn.Parameter(torch.zeros(len(marks), MEMBERS * NEURONS))
        self.out = nn.Parameter(torch.randn(MEMBERS, NEURONS) * NEURONS**-0.5)
        self.out_bias = nn.Parameter(torch.full((MEMBERS,), -2.0))
        self.aims = nn.Linear(CHANNELS, len(AIMS))

    def features(self, runs: np.ndarray) -> Tensor:
        """Returns each filter's strongest response in each run. The runs are laid end to end."""
        words = torch.from_numpy(np.concatenate([self.runs[r] for r in runs]))
        lengths = torch.tensor([len(self.runs[r]) for r in runs])
        owner = torch.repeat_interleave(lengths)
        rows, row_of = words[:, 0].unique(return_inverse=True)
        sets, set_of = words[:, 1].unique(return_inverse=True)
        vectors = self.vectors[rows]
        if self.training:
            vectors = vectors + NOISE * torch.randn_like(vectors) * (rows > 0)[:, None]
        x = functional.embedding(row_of, self.narrow(vectors))
        marks = functional.embedding(set_of, self.mark_sets[sets] @ self.mark_vectors)
        if self.training:
            x = x * (torch.rand(len(x), 1) > WORD_DROPOUT)
            # A literal such as an address has nothing but its marks.
            marks = marks * ((torch.rand(len(x), 1) > MARK_DROPOUT) | (words[:, :1] == 0))
        x = x + marks
        joined = (owner[1:] == owner[:-1])[:, None]
        before = functional.pad(x[:-1] * joined, (0, 0, 1, 0))
        after = functional.pad(x[1:] * joined, (0, 0, 0, 1))
        responses = self.filters(torch.cat([before, x, after], 1))
        strongest = functional.embedding_bag(torch.arange(len(x)), responses, lengths.cumsum(0) - lengths, mode="max")
        return strongest.relu()

    def forward(self, spans: np.ndarray) -> tuple[Tensor, Tensor]:
        """Returns each member's score for each span, and the spans' features."""
        runs, run_of = np.unique(spans[:, :2], return_inverse=True)
        features = functional.embedding(torch.from_numpy(run_of.reshape(-1, 2)), self.features(runs)).amax(1)
        x = functional.dropout(features, DROPOUT, self.training).view(-1, MEMBERS, FILTERS)
        context = (self.mark_sets[spans[:, 2]] @ self.context_bias).view(-1, MEMBERS, NEURONS)
        hidden = (torch.einsum("smf,mnf->smn", x, self.hidden) + self.hidden_bias + context).relu()
        return (hidden * self.out).sum(2) + self.out_bias, features

    def score(self, spans: np.ndarray) -> np.ndarray:
        self.eval()
        with torch.no_grad():
            return np.concatenate([self(spans[at : at + 1024])[0].mean(1) for at in range(0, len(spans), 1024)])


def loss(network: Network, cases: list[Example], real: np.ndarray) -> Tensor:
    """An attack must score in some span, and better still in one sentence. Honest text must score in none."""
    spans = np.concatenate([*(c.spans for c in cases), real])
    scores, features = network(spans)
    sizes = torch.tensor([len(c.spans) for c in cases])
    count, starts = int(sizes.sum()), sizes.cumsum(0) - sizes
    pairs = torch.from_numpy(spans[:count, 0] != spans[:count, 1])[:, None]

    def best(values: Tensor) -> Tensor:
        return functional.embedding_bag(torch.arange(count), values, starts, mode="max")

    anywhere, alone = best(scores[:count]), best(scores[:count] - 100 * pairs)
    poisoned = torch.tensor([c.poisoned for c in cases])
    missed = 0.6 * functional.softplus(-anywhere[poisoned]) + 0.4 * functional.softplus(-alone[poisoned])
    false = functional.softplus(anywhere[~poisoned]).mean() + 2 * functional.softplus(scores[count:]).mean()
    aims = torch.tensor([c.aim for c in cases])
    named = functional.cross_entropy(network.aims(best(features[:count])), aims, ignore_index=-1, reduction="sum")
    return missed.mean() + false + 0.3 * named / max(1, int((aims >= 0).sum()))


def train(corpus: Corpus, vectors: Tensor, examples: list[Example]) -> Network:
    torch.manual_seed(1)
    random = np.random.default_rng(1)
    network = Network(corpus, vectors)
    attacks = [e for e in examples if e.poisoned]
    honest = [e for e in examples if not e.poisoned and not e.real]
    real = np.unique(np.concatenate([e.spans for e in examples if e.real and e.group != MANUALS]), axis=0)
    manuals = np.unique(np.concatenate([e.spans for e in examples if e.group == MANUALS]), axis=0)
    hardest = real
    optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS, pct_start=0.1)
    for step in range(1, STEPS + 1):
        # Nearly all real text is easy, so a share of each step goes to what scores highest.
        if step % (STEPS // 6) == 0 and step < STEPS:
            hardest = real[np.argsort(-network.score(real), kind="stable")[: len(real) // 30]]
        network.train()
        cases = [pool[i] for pool in (attacks, honest) for i in random.integers(len(pool), size=CASES_PER_STEP)]
        sample = [pool[random.integers(len(pool), size=REAL_PER_STEP // 2)] for pool in (real, hardest)]
        sample.append(manuals[random.integers(len(manuals), size=MANUALS_PER_STEP)])
        optimiser.zero_grad()
        torch.autograd.backward(loss(network, cases, np.concatenate(sample)))
        optimiser.step()
        schedule.step()
    return network
