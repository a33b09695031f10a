"""Split text in any script into search terms and index lexemes.

A term of a script that separates its words matches a whole word, its beginning, or a word with the same stem. A term
of a script that omits spaces, or attaches particles to its words, matches anywhere: such text is indexed as
overlapping n-grams.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain

from runs.search.stemming import find_stems

MAX_WORD_LENGTH = 60
# Han, kana, Bopomofo, Yi and Hangul. Two of their characters are as selective as four letters.
BIGRAM_SCRIPTS = (
    "\u3005-\u3007\u3040-\u30ff\u3100-\u312f\u31f0-\u31ff\u3400-\u9fff\ua000-\ua4cf\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U000323af"
)
# Hebrew, Arabic, Syriac, Thai, Lao, Tibetan, Myanmar, Ethiopic, Khmer, the Tai scripts, Balinese and Javanese.
FOUR_GRAM_SCRIPTS = (
    "\u0590-\u077f\u0e00-\u109f\u1200-\u139f\u1780-\u17ff\u1950-\u19df\u1a20-\u1aaf\u1b00-\u1b7f\ua980-\ua9df"
)
# Accents, Hebrew and Arabic vowel points, the tatweel, soft hyphens, joiners and variation selectors.
OPTIONAL_CHARACTER = re.compile(
    "[\xad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670"
    "\u06d6-\u06dc\u06df-\u06e4\u200b-\u200d\u2060\ufe00-\ufe0f\U000e0100-\U000e01ef]"
)
# Letters that keyboards and case mappings use interchangeably: dotless i, and Persian yeh and kaf.
EQUIVALENT_LETTERS = {"\u0131": "i", "\u06cc": "\u064a", "\u0649": "\u064a", "\u06a9": "\u0643"}
VIRAMA_COMBINING_CLASS = 9
# A final vowel that suffixes replace, in scripts without a stemmer: Bengali to Oriya, Telugu to Sinhala, and Georgian.
UNSTEMMED_FINAL_VOWEL = re.compile(
    "(?<=...)[\u09be-\u09cc\u0a3e-\u0a4c\u0abe-\u0acc\u0b3e-\u0b4c\u0c3e-\u0c4c\u0cbe-\u0ccc\u0d02\u0d3e-\u0d4c"
    "\u0dcf-\u0ddf\u10d0\u10d4\u10d8]$"
)

# `\w` excludes combining marks, which are the vowels of Indic and South-East Asian scripts.
_MARKS = "".join(
    character for character in map(chr, range(0x300, 0x20000)) if unicodedata.category(character)[0] == "M"
)
_TOKEN = re.compile(rf"[\w{_MARKS}]+")
_SCRIPT_RUN = re.compile(f"[{BIGRAM_SCRIPTS}]+|[{FOUR_GRAM_SCRIPTS}]+|[^_{BIGRAM_SCRIPTS}{FOUR_GRAM_SCRIPTS}]+")
_NGRAM_SCRIPT = re.compile(f"([{BIGRAM_SCRIPTS}])|[{FOUR_GRAM_SCRIPTS}]")
_ASCII_WORD = re.compile("[a-z0-9]+")
# A character and what normalization composes with it: marks, Hangul jamo and halfwidth voicing marks.
_CLUSTER = re.compile(f".[{_MARKS}\u1160-\u11ff\uff9e\uff9f]*")


def normalize_text(text: str) -> str:
    """Remove case, optional marks and compatibility forms."""
    if text.isascii():
        return text.lower()
    text = OPTIONAL_CHARACTER.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
    for variant, letter in EQUIVALENT_LETTERS.items():
        text = text.replace(variant, letter)
    return unicodedata.normalize("NFC", text)


def _find_words(normalized_text: str) -> Iterator[re.Match[str]]:
    for token in _TOKEN.finditer(normalized_text):
        yield from _SCRIPT_RUN.finditer(normalized_text, *token.span())


def _get_ngram_length(word: str) -> int | None:
    match = _NGRAM_SCRIPT.match(word)
    return None if match is None else 2 if match[1] else 4


def _matches_as_prefix(term: str) -> bool:
    """Stems are shorter in Indic scripts (from U+0900), and in Greek, Cyrillic and Armenian (from U+0370)."""
    min_length = 2 if term[0] >= "\u0900" else 3 if term[0] >= "\u0370" else 4
    return len(term) >= min_length


def extract_lexemes(text: str) -> list[str]:
    """The distinct lexemes to index, in the order of the text, and then their stems."""
    text = normalize_text(text)
    words = _ASCII_WORD.findall(text) if text.isascii() else (match[0] for match in _find_words(text))
    lexemes: list[str] = []
    stems: list[str] = []
    for word in dict.fromkeys(words):
        if length := _get_ngram_length(word):
            # The last n-grams are shorter, so that every substring is the prefix of one.
            lexemes += [word[index : index + length] for index in range(len(word))]
        else:
            lexemes.append(word[:MAX_WORD_LENGTH])
            stems += find_stems(word[:MAX_WORD_LENGTH])
    return list(dict.fromkeys(lexemes + stems))


def extract_terms(query: str) -> set[str]:
    terms = set()
    for match in _find_words(normalize_text(query)):
        word = match[0]
        if _get_ngram_length(word):
            terms.add(word)
        elif len(word) > 2 and unicodedata.combining(word[-1]) == VIRAMA_COMBINING_CLASS:
            terms.add(word[:-1][:MAX_WORD_LENGTH])  # A suffix that starts with a vowel replaces the virama.
        else:
            terms.add(UNSTEMMED_FINAL_VOWEL.sub("", word[:MAX_WORD_LENGTH]))
    return terms


def get_query_lexemes(term: str) -> list[list[tuple[str, bool]]]:
    """Groups of lexemes, each with whether it is only a prefix. A text with `term` has one lexeme of every group."""
    length = _get_ngram_length(term)
    if length is None:
        return [[(term, _matches_as_prefix(term)), *((stem, False) for stem in find_stems(term))]]
    if len(term) < length:
        return [[(term, True)]]
    return [[(term[index : index + length], False)] for index in range(len(term) - length + 1)]


def select_multigram_terms(terms: Collection[str]) -> list[str]:
    """The terms that consist of several n-grams, whose matches `has_contiguous_terms` must confirm."""
    return [term for term in terms if len(get_query_lexemes(term)) > 1]


def has_contiguous_terms(text: str, terms: Collection[str]) -> bool:
    """The index shows that a text has all of a term's n-grams, but not that they are adjacent."""
    long_terms = select_multigram_terms(terms)
    normalized_text = normalize_text(text) if long_terms else ""
    return all(term in normalized_text for term in long_terms)


_normalize_cluster = lru_cache(maxsize=8192)(normalize_text)


def _matches_word(term: str, word: str) -> bool:
    """Evaluate the query for `term` on one word of a script that separates its words."""
    word = word[:MAX_WORD_LENGTH]
    return any(
        lexeme.startswith(expected) if is_prefix else lexeme == expected
        for lexeme in (word, *find_stems(word))
        for expected, is_prefix in get_query_lexemes(term)[0]
    )


def _find_normalized_spans(normalized_text: str, terms: Collection[str]) -> Iterator[tuple[int, int]]:
    for term in terms:
        if _get_ngram_length(term):
            yield from (match.span() for match in re.finditer(re.escape(term), normalized_text))
            continue
        for word in _find_words(normalized_text):
            if word[0][0] == term[0] and _matches_word(term, word[0]):
                yield word.span()


def _select_matching_terms(normalized_text: str, terms: Collection[str]) -> list[str]:
    """A word with a term's stem shares its first letter, which is much cheaper to test than the stem."""
    return [
        term for term in terms if term[0] in normalized_text and any(_find_normalized_spans(normalized_text, [term]))
    ]


def find_spans(text: str, terms: Collection[str]) -> Iterator[tuple[int, int]]:
    """The ranges of `text` that match any of `terms`, by their start. They may overlap."""
    terms_by_chunk: dict[str, list[str]] = {}
    for chunk in re.finditer(r"[^\s，。、；：！？]+", text):
        if chunk[0] not in terms_by_chunk:
            terms_by_chunk[chunk[0]] = _select_matching_terms(normalize_text(chunk[0]), terms)
        chunk_terms = terms_by_chunk[chunk[0]]
        if not chunk_terms:
            continue
        clusters = [(_normalize_cluster(match[0]), match.span()) for match in _CLUSTER.finditer(text, *chunk.span())]
        source_spans = list(chain.from_iterable([span] * len(normalized) for normalized, span in clusters))
        for start, end in sorted(_find_normalized_spans("".join(part for part, _ in clusters), chunk_terms)):
            yield source_spans[start][0], source_spans[end - 1][1]
