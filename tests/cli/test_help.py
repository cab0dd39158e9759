import re

from tests.support.commands import foredose


def helps(*words):
    """The help of a command, and of each one under it."""
    shown = foredose(*words, "--help")
    assert shown.code == 0, words
    yield words, shown.out
    for name in re.findall(r"^  (\w+)", shown.out.partition("\nCommands:")[2], re.MULTILINE):
        yield from helps(*words, name)


def test_every_commands_help_is_whole_and_in_words():
    found = dict(helps())
    assert {("dvh",), ("spacer", "assess"), ("users", "token")} <= set(found)
    for words, text in found.items():
        listed = text.partition("\n")[2]
        assert not re.search(r"<(list|bool|str|int|float|path|file)|\\\[|…|\w\.\.\.", listed), words
        for entry in re.split(r"\n  (?=--)", text.partition("\nOptions:")[2].partition("\n\n")[0])[1:]:
            option, *described = re.split(r"\s{2,}", entry.strip())
            said = re.sub(r"Default: .*|Repeat it for more\.|\[.*\]", "", " ".join(described))
            named = set(re.findall(r"[a-z]+", option.split()[0]))
            assert set(re.findall(r"\w+", said.casefold())) - named, (words, option)
