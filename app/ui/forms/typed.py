"""What was typed into a form, and the key by which a page finds its draft.

Every form posts its page's key beside the CSRF token. The key is random, so it can stand in a URL.
"""

import secrets
from collections.abc import Iterator
from typing import get_args
from urllib.parse import urlsplit

from pydantic import BaseModel
from starlette.datastructures import URL, FormData

from app.clinic.drafts import Drafts
from app.toolkit.contract.inputs import Inputs, Secret

KEY = "draft"  # the name of the field, and of the query parameter
_TYPED_FOR = "draft_for"  # enhance.js names the form with it, when it sends one that is still being filled


def new_key() -> str:
    return secrets.token_hex(8)


def with_key(url: str, key: str) -> str:
    return str(URL(url).include_query_params(**{KEY: key}))


class Typed(BaseModel):
    """A form's fields, without its files and passwords."""

    url: str  # where the form posts to
    fields: list[tuple[str, str]]
    calculated: bool = False  # whether the page showed the result of its Calculate button

    @classmethod
    def of(cls, url: str, posted: FormData) -> "Typed":
        left_out = {"csrf", KEY, _TYPED_FOR, *_secret_fields(Inputs)}
        texts = ((name, value) for name, value in posted.multi_items() if isinstance(value, str))
        fields = [(name, value) for name, value in texts if name not in left_out]
        return cls(url=str(posted.get(_TYPED_FOR, url)), fields=fields)

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    def values(self, name: str) -> list[str]:
        return [value for each, value in self.fields if each == name]

    def keep(self, drafts: Drafts, key: object) -> None:
        if self.fields and key and isinstance(key, str):
            drafts.keep(key, self, self.url.partition("?")[0])


def _secret_fields(schema: type[Inputs]) -> Iterator[str]:
    """The name of each `Secret` field, in every form that there is."""
    for name, field in schema.model_fields.items():
        if Secret in get_args(field.annotation) or get_args(Secret)[-1] in field.metadata:
            yield name
    for derived in schema.__subclasses__():
        yield from _secret_fields(derived)
