"""A patient's identifiers, and when two IDs are the same patient's."""

import re
import unicodedata
from dataclasses import dataclass

_PLACEHOLDER = re.compile(
    r"anon(ym[a-z]*)?|unknown|none|null|removed|deidentified|patient|name|id|no|0+|x{2,}"
)
# Unicode's default-ignorable code points that are not control or format characters: the grapheme joiner,
# the Hangul fillers, and variation selectors.
_IGNORABLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_DIRECTION_MARKS = re.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, repr=False)
class Patient:
    """A patient's ID, display name and ISO birth date. What a file doesn't state is empty."""

    id: str = ""
    name: str = ""
    birth_date: str = ""

    def __repr__(self) -> str:
        # A repr reaches logs and tracebacks, where no identifier belongs.
        return "Patient(...)"


def patient_key(patient_id: str) -> str:
    """The form in which patient IDs are compared: two IDs are the same patient's if their keys are equal.

    Letter case, Unicode form, invisible characters and surrounding space make no difference. Leading zeros,
    punctuation and accents do. The key is empty where there is no ID.
    """
    spaced = " ".join(patient_id.split())
    visible = "".join(each for each in spaced if unicodedata.category(each) not in ("Cc", "Cf", "Cs"))
    folded = unicodedata.normalize("NFKD", _IGNORABLE.sub("", visible)).casefold()
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def without_direction_marks(text: str) -> str:
    """The text without Unicode's bidirectional controls, one of which can make 123 read as 321."""
    return _DIRECTION_MARKS.sub("", text)


def identifying(text: str) -> str:
    """An ID or a name; or empty if it is only what anonymisers give to everyone, such as ANON or 000000."""
    words = re.findall(r"[^\W_]+", patient_key(text))
    return "" if all(map(_PLACEHOLDER.fullmatch, words)) else text
