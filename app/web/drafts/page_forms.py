"""Finding the forms in a page's HTML, and filling them with what was typed."""

from urllib.parse import urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from app.ui.forms.typed import Typed

_CONTROLS = "input, select, textarea, button"


def _get(node: LexborNode, name: str) -> str:
    return node.attrs.get(name) or ""


def _kind(control: LexborNode) -> str:
    return (_get(control, "type") or "text") if control.tag == "input" else str(control.tag)


def _switch(node: LexborNode, name: str, on: bool) -> bool:
    """Add or remove an attribute such as `checked`, and say whether that changed it."""
    was_on = name in node.attrs
    if on:
        node.attrs[name] = ""
    elif was_on:
        del node.attrs[name]
    return on != was_on


class PageForm:
    """One form, with its controls: those inside it, and those that name it."""

    def __init__(self, node: LexborNode, outside: list[LexborNode]) -> None:
        self.element = node.attributes
        self.url = _get(node, "action").partition("#")[0]
        self.path = urlsplit(self.url).path
        self.is_posted = _get(node, "method").lower() == "post"
        self.controls = [each for each in node.css(_CONTROLS) if "form" not in each.attrs]
        self.controls += [each for each in outside if _get(each, "form") == node.id]
        live = "hx-post" if self.is_posted else "hx-get"
        self._live_paths = {urlsplit(_get(each, live)).path for each in node.css(f"[{live}]")}

    @property
    def only_shows(self) -> bool:
        """Whether sending it with no button pressed changes nothing: it is a search, or updates live."""
        is_live = self.path in self._live_paths if self.is_posted else bool(self._live_paths)
        return is_live or self.element.get("role") == "search"

    def names(self, *kinds: str) -> set[str]:
        return {_get(each, "name") for each in self.controls if not kinds or _kind(each) in kinds} - {""}

    def leads_to(self, path: str) -> bool:
        return path in (self.path, *(urlsplit(_get(each, "formaction")).path for each in self.controls))

    def fill(self, typed: Typed) -> bool:
        """Fill the form in, and say whether that changed it. A fold opens if something in it changes."""
        changed = [each for each in self.controls if self._fill(each, typed.values(_get(each, "name")))]
        for control in changed:
            around = control.parent if _kind(control) != "hidden" else None
            while around is not None:
                if around.tag == "details":
                    _switch(around, "open", True)
                around = around.parent
        return bool(changed)

    def _fill(self, control: LexborNode, values: list[str]) -> bool:
        name, kind = _get(control, "name"), _kind(control)
        if not name or kind in ("button", "submit", "file", "password"):
            return False
        if kind in ("checkbox", "radio"):
            return _switch(control, "checked", control.attrs.sget("value", "on") in values)
        if kind == "select":
            chosen = {option: _get(option, "value") in values for option in control.css("option")}
            switched = [_switch(each, "selected", on) for each, on in chosen.items() if any(chosen.values())]
            return any(switched)
        if kind == "textarea":
            if not values or values[0].splitlines() == control.text().splitlines():
                return False
            control.inner_html = ""
            control.insert_child("\n" + values[0])  # a browser drops the first line break
            return True
        # Hidden fields too: one that says which version the user saw must go on saying so.
        alike = [each for each in self.controls if _get(each, "name") == name and _kind(each) != "button"]
        if len(values) != len(alike) or any(_kind(each) != kind for each in alike):
            return False
        before = _get(control, "value")
        control.attrs["value"] = values[[each.mem_id for each in alike].index(control.mem_id)]
        return _get(control, "value") != before


class Page:
    """A page and its forms."""

    def __init__(self, html: str) -> None:
        self._tree = LexborHTMLParser(html)
        outside = self._tree.css(f":is({_CONTROLS})[form]")
        self.forms = [PageForm(node, outside) for node in self._tree.css("form")]

    @property
    def html(self) -> str:
        return self._tree.html or ""

    def form_of(self, typed: Typed) -> PageForm | None:
        """The form that this was typed into: of those with its address, the one with most of its fields."""
        names = {name for name, _ in typed.fields}
        fitting = [form for form in self.forms if typed.path and form.leads_to(typed.path)]
        return max(fitting, key=lambda form: len(form.names() & names), default=None)
