"""What kind of value a field takes, for reading it from text: a command's option or a table's cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from app.toolkit.contract.inputs import Inputs, detail


@dataclass(frozen=True)
class FieldType:
    types: tuple[Any, ...]  # with `tuple` first, where it takes several values
    labels: dict[Any, str]  # of each choice, where the field has fixed ones

    @classmethod
    def of(cls, schema: type[Inputs], name: str) -> Self:
        types, labels = (
            tuple(_types(schema.model_fields[name].annotation)),
            detail(schema, name, "labels", {}),
        )
        choices = [choice for each in types if get_origin(each) is Literal for choice in get_args(each)]
        return cls(types, {choice: labels.get(str(choice), str(choice)) for choice in choices})

    @property
    def is_number(self) -> bool:
        return float in self.types or int in self.types

    def choice(self, text: str) -> Any:
        """The choice that has this value or label, in any case. Other text is returned as it is."""
        for choice, label in self.labels.items():
            if text.casefold() in (str(choice).casefold(), label.casefold()):
                return choice
        return text


def _types(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows, apart from None."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is tuple:
        yield tuple
    if inner and origin is not Literal:
        for each in inner[:1] if origin in (tuple, Annotated) else inner:
            yield from _types(each)
    elif annotation is not NoneType:
        yield annotation
