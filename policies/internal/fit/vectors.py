"""Chooses the model's vocabulary, and distils a vector for each word from a pretrained encoder."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Only its word list is used, which has many more whole English words than the encoder's.
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
ENCODER_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
ENGLISH_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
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


def common_words() -> dict[str, str]:
    """Maps each folded word that the two models list to the spelling that stands for it."""
    english = Path(hf_hub_download(ENGLISH, "vocab.txt", revision=ENGLISH_REVISION)).read_text("utf-8").split()
    words = {w: w for w in english if w.isascii() and w.isalpha()}
    taken: Counter[str] = Counter()
    tokeniser = Path(hf_hub_download(ENCODER, "tokenizer.json", revision=ENCODER_REVISION))
    pieces = json.loads(tokeniser.read_bytes())["model"]["vocab"]
    for piece, _ in sorted(pieces, key=lambda p: -p[1]):
        word = piece.removeprefix("\u2581")
        if not is_word(word) or fold(word) in words:
            continue
        kind = script(word)
        if (word != piece or kind in UNSPACED) and taken[kind] < QUOTAS.get(kind, 0):
            taken[kind] += 1
            words[fold(word)] = word.lower()
    return words


def vocabulary(wanted: Iterable[str], cache: Path) -> tuple[list[str], torch.Tensor]:
    """Returns the common words and the wanted ones, folded, and a vector for each."""
    common = common_words()
    further: dict[str, str] = {}
    for word in wanted:
        if is_word(word) and script(word) not in UNSPACED and fold(word) not in common:
            further.setdefault(fold(word), word.lower())
    encoded = [cached(list(words.values()), cache) for words in (common, further)]
    return [*common, *further], torch.from_numpy(np.concatenate(encoded)).float()


def cached(words: list[str], cache: Path) -> np.ndarray:
    """Keeps a list's vectors as a whole, since a word's last digits depend on the batch that it was encoded in."""
    key = " ".join([ENCODER_REVISION, torch.__version__, *words])
    file = cache / f"vectors-{hashlib.sha256(key.encode()).hexdigest()[:16]}.npy"
    if not file.exists():
        unfinished = cache / "unfinished.npy"
        np.save(unfinished, encode(words))
        unfinished.replace(file)
    vectors: np.ndarray = np.load(file)
    return vectors


def encode(words: list[str]) -> np.ndarray:
    """Returns what the encoder makes of each word alone."""
    # The import takes seconds, which a run with a full cache is spared.
    from transformers import AutoModel, AutoTokenizer

    tokeniser = AutoTokenizer.from_pretrained(ENCODER, revision=ENCODER_REVISION)
    encoder = AutoModel.from_pretrained(ENCODER, revision=ENCODER_REVISION).eval()
    pieces: list[list[int]] = tokeniser(words)["input_ids"]
    by_length: dict[int, list[int]] = {}
    for row, ids in enumerate(pieces):
        by_length.setdefault(len(ids), []).append(row)
    vectors = np.zeros((len(words), encoder.config.hidden_size), np.float16)
    for alike in by_length.values():
        for at in range(0, len(alike), 256):
            rows = alike[at : at + 256]
            with torch.inference_mode():
                states = encoder(torch.tensor([pieces[row] for row in rows])).last_hidden_state
            vectors[rows] = states.mean(1).half().numpy()
    return vectors
