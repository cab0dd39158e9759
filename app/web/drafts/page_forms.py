"""Finding the forms in a page's HTML, and filling them with what was typed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from html.parser import HTMLParser
from itertools import accumulate
from urllib.parse import urlsplit

from app.ui.forms.typed import Typed

Edit = tuple[int, int, str]  # the start and end of a stretch of the page, and what takes its place


@dataclass
class Element:
    tag: str
    attributes: dict[str, str]
    start: int
    end: int  # of its start tag
    folds: tuple["Element", ...] = ()  # the <details> around it
    options: list["Element"] = field(default_factory=list)
    text: str = ""  # of a <textarea>
    text_end: int = 0

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    @property
    def kind(self) -> str:
        return (self.get("type") or "text") if self.tag == "input" else self.tag

    def setting(self, name: str, value: str | bool) -> Iterator[Edit]:
        """The edit, if one is needed, that gives an attribute a value, or adds or removes it."""
        if value == (name in self.attributes if isinstance(value, bool) else self.get(name)):
            return
        attributes = {each: text for each, text in self.attributes.items() if each != name}
        if value is not False:
            attributes[name] = "" if value is True else value
        written = "".join(f' {each}="{escape(text)}"' for each, text in attributes.items())
        yield self.start, self.end, f"<{self.tag}{written}>"


@dataclass
class PageForm:
    element: Element
    controls: list[Element] = field(default_factory=list)
    live_paths: set[str] = field(default_factory=set)  # what its parts ask as the user types

    @property
    def url(self) -> str:
        return self.element.get("action").partition("#")[0]

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    @property
    def is_posted(self) -> bool:
        return self.element.get("method").lower() == "post"

    @property
    def only_shows(self) -> bool:
        """Whether sending it with no button pressed changes nothing: it is a search, or updates live."""
        is_live = self.path in self.live_paths if self.is_posted else bool(self.live_paths)
        return is_live or self.element.get("role") == "search"

    def names(self, *kinds: str) -> set[str]:
        return {each.get("name") for each in self.controls if not kinds or each.kind in kinds} - {""}

    def leads_to(self, path: str) -> bool:
        return path in (self.path, *(urlsplit(each.get("formaction")).path for each in self.controls))

    def filling(self, typed: Typed) -> Iterator[Edit]:
        """The edits that fill this form in. A fold opens if something in it changes."""
        for control in self.controls:
            if edits := list(self._filling(control, typed.values(control.get("name")))):
                yield from edits
                for fold in control.folds if control.kind != "hidden" else ():
                    yield from fold.setting("open", True)

    def _filling(self, control: Element, values: list[str]) -> Iterator[Edit]:
        name, kind = control.get("name"), control.kind
        if not name or kind in ("button", "submit", "file", "password"):
            return
        if kind in ("checkbox", "radio"):
            yield from control.setting("checked", control.attributes.get("value", "on") in values)
        elif kind == "select":
            if any(option.get("value") in values for option in control.options):
                for option in control.options:
                    yield from option.setting("selected", option.get("value") in values)
        elif kind == "textarea":
            if values and values[0].splitlines() != control.text.removeprefix("\n").splitlines():
                yield control.end, control.text_end, "\n" + escape(values[0])
        else:
            # Hidden fields too: one that says which version the user saw must go on saying so.
            alike = [each for each in self.controls if each.get("name") == name and each.kind != "button"]
            if len(values) == len(alike) and all(each.kind == kind for each in alike):
                yield from control.setting("value", values[alike.index(control)])


class Page(HTMLParser):
    """A page and its forms."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.html = html
        self.forms: list[PageForm] = []
        self._line_starts = [0, *accumulate(len(line) + 1 for line in html.split("\n"))]
        self._form: PageForm | None = None
        self._control: Element | None = None
        self._folds: list[Element] = []
        self._outside: list[Element] = []  # controls that name their form
        self.feed(html)
        by_id = {form.element.get("id"): form for form in self.forms}
        for control in self._outside:
            if form := by_id.get(control.get("form")):
                form.controls.append(control)

    def form_of(self, typed: Typed) -> PageForm | None:
        """The form that this was typed into: of those with its address, the one with most of its fields."""
        names = {name for name, _ in typed.fields}
        fitting = [form for form in self.forms if typed.path and form.leads_to(typed.path)]
        return max(fitting, key=lambda form: len(form.names() & names), default=None)

    def edited(self, edits: set[Edit]) -> str:
        pieces, done = [], 0
        for start, end, text in sorted(edits):
            pieces += [self.html[done:start], text]
            done = end
        return "".join([*pieces, self.html[done:]])

    def _here(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start, attributes = self._here(), {name: value or "" for name, value in attrs}
        end = start + len(self.get_starttag_text() or "")
        element = Element(tag, attributes, start, end, tuple(self._folds))
        if tag == "form":
            self._form = PageForm(element)
            self.forms.append(self._form)
        elif tag == "details":
            self._folds.append(element)
        elif tag == "option" and self._control:
            self._control.options.append(element)
        elif tag in ("input", "select", "textarea", "button"):
            self._control = element if tag in ("select", "textarea") else None
            if "form" in attributes:
                self._outside.append(element)
            elif self._form:
                self._form.controls.append(element)
        if self._form and (live := element.get("hx-post" if self._form.is_posted else "hx-get")):
            self._form.live_paths.add(urlsplit(live).path)

    def handle_data(self, data: str) -> None:
        if self._control:
            self._control.text += data

    def handle_endtag(self, tag: str) -> None:
        if tag == "form":
            self._form = None
        elif tag == "details" and self._folds:
            self._folds.pop()
        elif self._control and tag == self._control.tag:
            self._control.text_end, self._control = self._here(), None
