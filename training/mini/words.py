"""The tokenizer of the miniature's prompts: CLIP's, with merges for its own few words."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTokenizer

from macs_core.mini import SOUNDS

from .pictograms import phrases
from .pictures import JOINTS

LENGTH = 16  # tokens
_END = "</w>"


def write_tokenizer(folder: Path) -> Any:
    """Each word of the captions becomes one token. Any other is spelled out."""
    texts = [*JOINTS, *(phrase for sound in SOUNDS for phrase in phrases(sound))]
    merges: list[tuple[str, str]] = []
    for word in sorted(set(" ".join(texts).split())):
        parts = [*word[:-1], word[-1] + _END]
        while len(parts) > 1:  # as the tokenizer will: the earliest merge first
            pairs = list(pairwise(parts))
            if not set(pairs) & set(merges):
                merges.append(pairs[0])
            at = pairs.index(next(pair for pair in merges if pair in pairs))
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
    letters = sorted(ByteLevel.alphabet())
    tokens = [*letters, *(x + _END for x in letters), *dict.fromkeys(map("".join, merges))]
    numbers = {x: i for i, x in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["#version: 0.2", *map(" ".join, merges)]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / "vocab.json").write_text(json.dumps(numbers), encoding="utf-8")
    config = {"tokenizer_class": "CLIPTokenizer", "model_max_length": LENGTH}
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
    return CLIPTokenizer.from_pretrained(folder)
