"""Writes a fitted network in the integer form that internal/classifier/weights.go reads."""

import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from examples import AIMS, Corpus
from network import CHANNELS, MEMBERS, TAPS, WIDTH, Network

VECTOR_BITS, WEIGHT_BITS, VALUE_BITS = 5, 12, 8


def fnv(word: str) -> int:
    value = 2166136261
    for byte in word.encode():
        value = (value ^ byte) * 16777619 & 0xFFFFFFFF
    return value


def fixed(values: Tensor, bits: int) -> bytes:
    scaled = (values * 2**bits).round()
    if scaled.abs().max() >= 2**15:
        raise OverflowError(f"a weight of {values.abs().max():.1f} does not fit in 16 bits")
    return scaled.numpy().astype("<i2").tobytes()


@torch.no_grad()
def write(path: Path, corpus: Corpus, network: Network, thresholds: list[float]) -> None:
    # Where two words share a hash, the one that joined the vocabulary first keeps it.
    rows = {fnv(word): row for word, row in reversed(corpus.rows.items())}
    hashes = sorted(rows)
    vectors = network.narrow(network.vectors[[rows[h] for h in hashes]])
    # The vectors are stretched to fill a byte, and the filters shrunk to match.
    scale = 127 / 2**VECTOR_BITS / float(np.quantile(vectors.abs().numpy(), 0.99999))
    filters = network.filters.weight.view(CHANNELS, TAPS, WIDTH).transpose(0, 1) / scale
    sections = [
        np.array(hashes, "<u4").tobytes(),
        (vectors * scale * 2**VECTOR_BITS).round().clamp(-127, 127).numpy().astype("i1").tobytes(),
        " ".join(corpus.marks()).encode(),
        " ".join(AIMS).encode(),
        fixed(network.mark_vectors * scale, VECTOR_BITS),
        fixed(filters, WEIGHT_BITS),
        fixed(network.filters.bias, VALUE_BITS),
        fixed(network.hidden, WEIGHT_BITS),
        fixed(network.hidden_bias, VALUE_BITS),
        fixed(network.context_bias, VALUE_BITS),
        fixed(network.out / MEMBERS, WEIGHT_BITS),
        fixed(network.out_bias.mean(0, keepdim=True), VALUE_BITS),
        fixed(network.aims.weight, WEIGHT_BITS),
        fixed(network.aims.bias, VALUE_BITS),
        fixed(torch.tensor(thresholds) * 100, 0),
    ]
    path.write_bytes(b"".join(struct.pack("<I", len(s)) + s for s in sections))
