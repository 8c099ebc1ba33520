"""Writes a fitted network in the integer form that internal/classifier/weights.go reads."""

import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from calibration import Calibration
from examples import Corpus
from filters import TAPS
from network import CHANNELS, MEMBERS, WIDTH, Network
from reader import Reader

VECTOR_BITS, WEIGHT_BITS, VALUE_BITS, CELL_BITS = 5, 12, 8, 10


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


def reader_sections(reader: Reader, scale: float) -> list[bytes]:
    sides = [dict(cells.named_parameters()) for cells in reader.directions]
    gates = [torch.cat([side["weight_ih_l0"] / scale, side["weight_hh_l0"]], 1) for side in sides]
    return [
        fixed(torch.cat(gates), WEIGHT_BITS),
        fixed(torch.cat([side["bias_ih_l0"] + side["bias_hh_l0"] for side in sides]), CELL_BITS),
        fixed(reader.hidden.weight, WEIGHT_BITS),
        fixed(reader.hidden.bias, CELL_BITS),
        fixed(reader.context_bias, CELL_BITS),
        fixed(reader.out.weight, WEIGHT_BITS),
        fixed(reader.out.bias, CELL_BITS),
        fixed(torch.tanh(torch.arange(4 << CELL_BITS, dtype=torch.float64) / 2**CELL_BITS), CELL_BITS),
    ]


@torch.no_grad()
def write(path: Path, corpus: Corpus, network: Network, calibration: Calibration) -> None:
    # Where two words share a hash, the one that joined the vocabulary first keeps it.
    rows = {fnv(word): row for word, row in reversed(corpus.rows.items())}
    hashes = sorted(rows)
    vectors = network.word_vectors(torch.tensor([rows[h] for h in hashes]))
    # The vectors are stretched to fill a byte, and the filters shrunk to match.
    scale = 127 / 2**VECTOR_BITS / float(np.quantile(vectors.abs().numpy(), 0.99999))
    filters = network.filters.view(CHANNELS, TAPS, WIDTH).transpose(0, 1) / scale
    sections = [
        np.array(hashes, "<u4").tobytes(),
        (vectors * scale * 2**VECTOR_BITS).round().clamp(-127, 127).numpy().astype("i1").tobytes(),
        " ".join(corpus.marks()).encode(),
        fixed(network.mark_vectors * scale, VECTOR_BITS),
        fixed(filters, WEIGHT_BITS),
        fixed(network.filter_bias, VALUE_BITS),
        fixed(network.hidden, WEIGHT_BITS),
        fixed(network.hidden_bias, VALUE_BITS),
        fixed(network.context_bias, VALUE_BITS),
        fixed(network.out / MEMBERS, WEIGHT_BITS),
        fixed(network.out_bias.mean(0, keepdim=True), VALUE_BITS),
        *reader_sections(network.reader, scale),
        fixed(torch.tensor(calibration.thresholds) * 100, 0),
        fixed(torch.tensor([calibration.short / 1000, calibration.rise * 100, calibration.most * 100]), 0),
    ]
    path.write_bytes(b"".join(struct.pack("<I", len(s)) + s for s in sections))
