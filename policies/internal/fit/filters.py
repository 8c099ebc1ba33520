"""Runs filters over runs of words and keeps their strongest responses, which is most of the work of fitting."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

TAPS = 3
# Runs are padded to one of these lengths, so that those of one length can be pooled at once.
LENGTHS = np.array([6, 9, 12, 15, 18, 21, 25, 32, 48, 72, 128, 512, 4096])


@dataclass
class Layout:
    """Runs laid end to end, shortest first, with silence after each."""

    # For each run as it was given, its place in that order.
    places: np.ndarray
    # For each run as it was given, the position of its first word.
    firsts: np.ndarray
    # For each position, the index of its word among all runs' words, or -1 for silence.
    words: np.ndarray
    # The padded length of each run, in that order.
    lengths: np.ndarray


def lay_out(starts: np.ndarray, lengths: np.ndarray) -> Layout:
    padded = LENGTHS[np.searchsorted(LENGTHS, lengths + TAPS // 2)]
    order = np.argsort(padded, kind="stable")
    starts, lengths, padded = starts[order], lengths[order], padded[order]
    firsts, places = padded.cumsum() - padded, np.argsort(order)
    within = np.arange(padded.sum()) - np.repeat(firsts, padded)
    words = np.where(within < np.repeat(lengths, padded), np.repeat(starts, padded) + within, -1)
    return Layout(places, firsts[places], words, padded)


@torch.no_grad()
def peaks(x: Tensor, filters: Tensor, layout: Layout) -> tuple[Tensor, Tensor]:
    """Returns each filter's strongest response in each run, and the position of it."""
    channels, width = len(filters), x.shape[1]
    kernel = filters.view(channels, 1, TAPS, width).permute(0, 3, 1, 2)
    # PyTorch prepares anew for each size of input, so it is given few sizes.
    picture = functional.pad(x, (0, 0, 0, -len(x) % 256)).view(1, 1, -1, width).permute(0, 3, 1, 2)
    responses = functional.conv2d(picture, kernel, padding=(0, TAPS // 2)).permute(0, 2, 3, 1).reshape(-1, channels)
    responses.index_fill_(0, torch.from_numpy(np.flatnonzero(layout.words < 0)), -torch.inf)
    values, positions, at = [], [], 0
    for length, count in np.stack(np.unique(layout.lengths, return_counts=True), 1).tolist():
        alike = responses[at : at + count * length].view(count, 1, length, channels).permute(0, 3, 1, 2)
        value, within = functional.max_pool2d(alike, (1, length), return_indices=True)
        values.append(value.view(count, channels))
        positions.append(within.view(count, channels) + at + length * torch.arange(count)[:, None])
        at += count * length
    return torch.cat(values)[layout.places], torch.cat(positions)[layout.places]


def weighted_sums(rows: Tensor, taken: np.ndarray, weights: np.ndarray, into: np.ndarray, count: int) -> Tensor:
    """Adds each taken row, times its weight, to one of count sums."""
    order = np.argsort(into.astype(np.uint16 if count < 2**16 else np.uint32), kind="stable")
    sizes = np.bincount(into, minlength=count)
    indices, offsets = torch.from_numpy(taken[order]), torch.from_numpy(sizes.cumsum() - sizes)
    return functional.embedding_bag(
        indices, rows, offsets, mode="sum", per_sample_weights=torch.from_numpy(weights[order])
    )


@torch.no_grad()
def gradients(x: Tensor, filters: Tensor, positions: Tensor, of_peaks: Tensor) -> tuple[Tensor, Tensor]:
    """Carries the gradient of the peaks back to the words and the filters.

    Few positions are a peak that mattered. Visiting only those is several times as fast as PyTorch's own way.
    """
    cells = np.flatnonzero(of_peaks.numpy() != 0)
    slopes, at, channel = of_peaks.numpy().ravel()[cells], positions.numpy().ravel()[cells], cells % len(filters)
    padded = functional.pad(x, (0, 0, TAPS // 2, TAPS // 2))
    windows = torch.cat([padded[tap : tap + len(x)] for tap in range(TAPS)], 1)
    of_filters = weighted_sums(windows, at, slopes, channel, len(filters))
    of_windows = weighted_sums(filters.detach(), channel, slopes, at, len(x)).view(len(x), TAPS, -1)
    of_padded = torch.zeros_like(padded)
    for tap in range(TAPS):
        of_padded[tap : tap + len(x)] += of_windows[:, tap]
    return of_padded[TAPS // 2 : TAPS // 2 + len(x)], of_filters
