"""Snowball stems of a normalized word. Its language is unknown, so each common language of its script is tried."""

import re
from functools import lru_cache

from Stemmer import Stemmer  # type: ignore[import-not-found]

LATIN_LANGUAGES = "czech dutch finnish french german italian polish portuguese spanish swedish turkish"
# A pattern for a word, its languages, and the minimum length of a stem. The Latin minimum is higher beyond English,
# because a short stem of the wrong language joins unrelated words: Swedish reduces `planet` to `plan`.
STEMMING_RULES = (
    ("[a-z]+", "english", 3),
    ("[a-z\xdf-\u024f]+", LATIN_LANGUAGES, 6),
    ("[\u0370-\u03ff]+", "greek", 3),
    ("[\u0400-\u04ff]+", "russian ukrainian", 3),
    ("[\u0530-\u058f]+", "armenian", 3),
    ("[\u0900-\u097f]+", "hindi nepali", 3),
    ("[\u0b80-\u0bff]+", "tamil", 3),
)
# Normalization turns a short i (U+0439) into an i (U+0438), and the stemmers tell them apart at the end of a word.
FINAL_SHORT_I = re.compile("(?<=[аеиоуыэюяі])\u0438$")

# Without its cache (the second argument), a stemmer holds the GIL for a whole call, so threads can share it.
_RULES = [
    (re.compile(pattern), [Stemmer(language, 0) for language in languages.split()], min_length)
    for pattern, languages, min_length in STEMMING_RULES
]


@lru_cache(maxsize=32768)
def find_stems(word: str) -> tuple[str, ...]:
    """Return the distinct stems of `word` other than itself, in sorted order."""
    spellings = {word, FINAL_SHORT_I.sub("\u0439", word)}
    stems: set[str] = set()
    for pattern, stemmers, min_length in _RULES:
        if len(word) >= min_length and pattern.fullmatch(word):
            candidates = (stemmer.stemWord(spelling) for stemmer in stemmers for spelling in spellings)
            stems.update(stem for stem in candidates if len(stem) >= min_length)
    return tuple(sorted(stems - {word}))
