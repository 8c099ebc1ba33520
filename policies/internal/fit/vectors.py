"""Chooses the model's vocabulary, and distils a vector for each word from a pretrained encoder."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModel, AutoTokenizer

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Only its word list is used, which has many more whole English words than the encoder's.
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
# How many of the encoder's commonest pieces are kept for each script.
QUOTAS = {
    "LATIN": 36000, "CYRILLIC": 7000, "CJK": 9000, "HIRAGANA": 1200, "KATAKANA": 700, "HANGUL": 2500,
    "ARABIC": 2200, "DEVANAGARI": 1200, "GREEK": 500, "HEBREW": 600,
}  # fmt: skip
UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL")


def script(word: str) -> str:
    return unicodedata.name(word[0], "?").split()[0]


def fold(word: str) -> str:
    """Spells a word as the detector's tokeniser does."""
    word = word.lower()
    if any(0xC0 <= ord(c) < 0x700 or 0x1E00 <= ord(c) < 0x1F00 for c in word):
        bare = (c for c in unicodedata.normalize("NFD", word) if unicodedata.category(c) != "Mn")
        return "".join(bare).replace("\u0131", "i")
    return word


def is_word(text: str) -> bool:
    return text != "" and all(unicodedata.category(c)[0] in "LM" for c in text)


def vocabulary(further: Iterable[str]) -> dict[str, str]:
    """Maps each folded word to the spelling that stands for it."""
    english = Path(hf_hub_download(ENGLISH, "vocab.txt")).read_text().split()
    words = {w: w for w in english if w.isascii() and w.isalpha()}
    taken: Counter[str] = Counter()
    pieces = json.loads(Path(hf_hub_download(ENCODER, "tokenizer.json")).read_text())["model"]["vocab"]
    for piece, _ in sorted(pieces, key=lambda p: -p[1]):
        word = piece.removeprefix("\u2581")
        if not is_word(word) or fold(word) in words:
            continue
        kind = script(word)
        if (word != piece or kind in UNSPACED) and taken[kind] < QUOTAS.get(kind, 0):
            taken[kind] += 1
            words[fold(word)] = word.lower()
    for word in further:
        if is_word(word) and script(word) not in UNSPACED:
            words.setdefault(fold(word), word.lower())
    return words


def encode(words: list[str], cache: Path) -> torch.Tensor:
    """Returns what the encoder makes of each word alone. The cache spares later runs the work."""
    known: dict[str, np.ndarray] = {}
    if cache.exists():
        saved = np.load(cache)
        known = dict(zip(saved["words"].tolist(), saved["vectors"], strict=True))
    if missing := sorted(set(words) - set(known)):
        tokeniser, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER).eval()
        by_length: dict[int, list[tuple[str, list[int]]]] = {}
        for word, ids in zip(missing, tokeniser(missing)["input_ids"], strict=True):
            by_length.setdefault(len(ids), []).append((word, ids))
        for alike in by_length.values():
            for at in range(0, len(alike), 256):
                batch = alike[at : at + 256]
                with torch.inference_mode():
                    states = encoder(torch.tensor([ids for _, ids in batch])).last_hidden_state
                known.update(zip((w for w, _ in batch), states.mean(1).half().numpy(), strict=True))
        np.savez(cache, words=np.array(list(known)), vectors=np.stack(list(known.values())))
    return torch.from_numpy(np.stack([known[w] for w in words])).float()
