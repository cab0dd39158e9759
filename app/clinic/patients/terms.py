"""The words that a patient is searched by."""

import re
import unicodedata
from collections.abc import Iterable

from app.formats.patient import patient_key

KEY, WORD = "key", "word"  # the two kinds of term: a whole ID's key, and a word to search by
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
    return unaccented(patient_id)[:_MAX_WORD]


def terms_for(ids: Iterable[str], names: Iterable[str]) -> set[tuple[str, str]]:
    """Each (kind, term) of a row: its IDs' keys, and its IDs' and names' words with and without zeros."""
    ids = list(ids)
    words = {word for text in (*ids, *names) for word in words_of(text)}
    words |= {word.lstrip("0") for word in words} | set(map(as_one_word, ids))
    terms = {(KEY, key_term(each)) for each in ids} | {(WORD, word) for word in words}
    return {(kind, term) for kind, term in terms if term}
