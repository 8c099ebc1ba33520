"""The second network, which reads a run of words in order, once from each end."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

CELLS, NEURONS, DROPOUT = 64, 64, 0.2
# Runs are padded to one of these lengths. No more of a run is read than the last.
LENGTHS = (12, 24, 48)


class Reader(nn.Module):
    def __init__(self, width: int, marks: int) -> None:
        super().__init__()
        self.directions = [nn.LSTM(width, CELLS), nn.LSTM(width, CELLS)]
        self.forwards, self.backwards = self.directions
        self.hidden = nn.Linear(2 * CELLS, NEURONS)
        self.context_bias = nn.Parameter(torch.zeros(marks, NEURONS))
        self.out = nn.Linear(NEURONS, 1)

    def features(self, x: Tensor, starts: np.ndarray, lengths: np.ndarray) -> Tensor:
        """Returns each cell's highest output in each of some runs of the words x."""
        lengths = np.minimum(lengths, LENGTHS[-1])
        classes = np.searchsorted(LENGTHS, lengths)
        pooled = []
        for number in np.unique(classes):
            alike = np.flatnonzero(classes == number)
            # PyTorch prepares anew for each size of input, so it is given few sizes.
            runs = np.resize(alike, len(alike) + -len(alike) % 8)
            steps, last = np.arange(LENGTHS[number])[:, None], lengths[runs] - 1
            past_the_end = torch.from_numpy((steps > last) * np.float32(-9))[:, :, None]
            sides = []
            for cells, order in zip(self.directions, (steps, last - steps), strict=True):
                at = torch.from_numpy(starts[runs] + order.clip(0, last))
                outputs = cells(x.index_select(0, at.ravel()).view(*at.shape, -1))[0] + past_the_end
                highest = functional.max_pool2d(outputs[None].permute(0, 3, 1, 2), (len(steps), 1))
                sides.append(highest[0, :, 0].T[: len(alike)])
            pooled.append(torch.cat(sides, 1))
        return torch.cat(pooled)[np.argsort(np.argsort(classes, kind="stable"))]

    def forward(self, features: Tensor, contexts: Tensor) -> Tensor:
        x = functional.dropout(features, DROPOUT, self.training)
        scores: Tensor = self.out((self.hidden(x) + contexts @ self.context_bias).relu())
        return scores[:, 0]
