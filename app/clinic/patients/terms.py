"""The words that a patient is searched by."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import permutations

from app.formats.patient import patient_key

KEY = "key"  # a whole ID's key
WORD = "word"  # a word of an ID or a name, or a whole ID without its punctuation
ENDING = "ending"  # the end of such a word. Any inner part of the word starts one of these
PAIR = "pair"  # two words of a name, so that a search for two common names needn't read all who have either
_MAX_NAME_WORDS = 6
_MAX_WORD = 64
_MAX_KEY = 200


def key_term(patient_id: str) -> str:
    """An ID's key, cut to a length that a database index can hold."""
    return patient_key(patient_id)[:_MAX_KEY]


def unaccented(text: str) -> str:
    """The text without case or accents, so that "muller" finds Müller."""
    letters = unicodedata.normalize("NFKD", patient_key(text))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def words_of(text: str) -> list[str]:
    return [word[:_MAX_WORD] for word in re.findall(r"[^\W_]+", unaccented(text))]


def as_one_word(patient_id: str) -> str:
    return "".join(words_of(patient_id))[:_MAX_WORD]


def pair_term(first: str, second: str) -> str:
    """Two words as one term. The first is cut, so that a search can give the start of each."""
    return f"{first[:3]} {second}"


def terms_for(ids: Iterable[str], names: Iterable[str]) -> set[tuple[str, str]]:
    """Each (kind, term) of a row: its IDs' keys, and its IDs' and names' words with and without zeros."""
    ids = list(ids)
    words = {word for text in (*ids, *names) for word in words_of(text)}
    words |= {word.lstrip("0") for word in words} | set(map(as_one_word, ids))
    terms = {(KEY, key_term(each)) for each in ids} | {(WORD, word) for word in words}
    return {(kind, term) for kind, term in terms if term}


def part_terms(patient_id: str, name: str) -> set[tuple[str, str]]:
    """The further terms of a row's own patient, by which any part of their ID or name finds it."""
    words = words_of(name)[:_MAX_NAME_WORDS]
    endings = {word[at:] for word in (as_one_word(patient_id), *words) for at in range(1, len(word))}
    # One Latin letter or digit tells nothing, but one Chinese character does.
    telling = {(ENDING, each) for each in endings if len(each) > 1 or not each.isascii()}
    return telling | {(PAIR, pair_term(*two)) for two in permutations(words, 2)}
