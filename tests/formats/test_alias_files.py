import pytest

from app.errors import InputError
from app.formats.alias_files import read_aliases, write_aliases
from app.formats.sources import Source

ALIASES = {"Zielvolumen": "PTV", "Wątroba": "Liver"}


def read(text):
    return read_aliases(Source.from_bytes("aliases.csv", text.encode()))


@pytest.mark.parametrize(
    "text",
    [
        write_aliases(ALIASES).decode(),
        "Zielvolumen,PTV\nWątroba,Liver",
        "alias;TG-263\r\n Zielvolumen ;ptv\r\n\r\nWątroba;Leber\r\nZielvolumen;PTV\r\n",
        "Standard name\tName\nPTV\tZielvolumen\nLiver\tWątroba\n",
    ],
)
def test_layouts_give_the_same_aliases(text):
    assert read(text) == ALIASES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Name,Standard name\nZV,PTV\nzv,CTV", "both PTV and CTV"),
        ("Name,Standard name\nBladder,Rectum", "already means Bladder"),
        ("Name,Standard name\nZV,PTV\nHerd,", "needs two names"),
        ("Name\nZV\n", "not a table of aliases"),
    ],
)
def test_a_faulty_file_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        read(text)
