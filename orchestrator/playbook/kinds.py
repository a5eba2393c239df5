"""What can be known of a value before a run: its shape, its fields, and the values that it can have."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

Shape = Literal["number", "text", "list", "mapping", "unknown"]  # true and false count as numbers


@dataclass(frozen=True)
class Kind:
    shape: Shape = "unknown"
    values: frozenset[str] | None = None  # of text
    item: "Kind | None" = None  # of a list or a mapping
    keys: "Kind | None" = None  # of a mapping
    fields: Mapping[str, Any] | None = None  # of a record: each field's Kind, or its annotation
    is_open: bool = False  # there may be values or fields beyond those listed
    # Read by a plain dotted name from a tool's result. A mistake there is an error, and elsewhere a warning.
    is_declared: bool = False

    def field(self, name: str) -> "Kind | None":
        if self.fields is None or name not in self.fields:
            return None
        found = self.fields[name]
        return (
            found if isinstance(found, Kind) else replace(of_annotation(found), is_declared=self.is_declared)
        )


UNKNOWN, NUMBER, TEXT = Kind(), Kind("number"), Kind("text")


def one_of(values: Iterable[str], is_open: bool = False) -> Kind:
    return Kind("text", values=frozenset(values), is_open=is_open)


def list_of(item: Kind) -> Kind:
    return Kind("list", item=item)


def record(fields: Mapping[str, Any], is_open: bool = False) -> Kind:
    return Kind("mapping", fields=fields, is_open=is_open)


def of_result(model: type[BaseModel]) -> Kind:
    return replace(of_annotation(model), is_declared=True)


def of_annotation(annotation: Any) -> Kind:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return of_annotation(arguments[0])
    if origin in (Union, UnionType):
        return either(of_annotation(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return either(of_value(value) for value in arguments)
    if origin is list:
        return list_of(of_annotation(arguments[0]))
    if origin is dict:
        return Kind("mapping", keys=of_annotation(arguments[0]), item=of_annotation(arguments[1]))
    if annotation in (bool, int, float):
        return NUMBER
    if annotation is str:
        return TEXT
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        stored = {name: field.annotation for name, field in annotation.model_fields.items()}
        computed = {name: field.return_type for name, field in annotation.model_computed_fields.items()}
        return record(stored | computed)
    return UNKNOWN


def of_value(value: Any) -> Kind:
    if isinstance(value, str):
        return one_of([value])
    if isinstance(value, int | float):
        return NUMBER
    if isinstance(value, list):
        return list_of(either(map(of_value, value)))
    return UNKNOWN


def either(options: Iterable[Kind]) -> Kind:
    """What holds whichever of them it is."""
    kinds = [replace(kind, is_declared=False) for kind in options]
    if not kinds or any(kind.shape != kinds[0].shape for kind in kinds):
        return UNKNOWN
    first = kinds[0]
    if all(kind == first for kind in kinds):
        return first
    if first.shape == "text":
        values = frozenset().union(*(kind.values or () for kind in kinds))
        return one_of(values, is_open=any(kind.is_open or kind.values is None for kind in kinds))
    if first.shape == "list":
        return list_of(either(kind.item for kind in kinds if kind.item))
    same_fields = all((kind.fields or {}).keys() == (first.fields or {}).keys() for kind in kinds)
    if first.fields and same_fields:
        return record({name: either(kind.field(name) or UNKNOWN for kind in kinds) for name in first.fields})
    return Kind(first.shape)
