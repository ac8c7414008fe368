"""The declared schema of everything that can be saved, and its translation to plain data.

A record is a dict with a ``tag`` and named fields. Tags and field names are the file format;
classes and attributes are not, and may be renamed so long as their declaration follows.
"""

import dataclasses
import hashlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

type Record = dict[str, Any]

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
_DECLARED: dict[type, dict[str, str]] = {}


def stored[T: type](tag: str | None, /, *fields: str, **renamed: str) -> Callable[[T], T]:
    """Class decorator: declare how instances are saved.

    Each word of ``fields`` is kept in the attribute of that name, and each of ``renamed`` in the
    attribute given. A class also has the fields of its bases; a base that is never saved itself has
    no tag. A field that a file lacks takes the default of the constructor or of the class.
    """

    def declare(cls: T) -> T:
        _DECLARED[cls] = {name: name for name in " ".join(fields).split()} | renamed
        if tag is not None:
            taken = _CLASSES.get(tag, cls)
            if taken.__qualname__ != cls.__qualname__:
                raise TypeError(f"The tag {tag!r} already belongs to {taken.__qualname__}.")
            _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return declare


def fields_of(cls: type) -> dict[str, str]:
    """Each field's name in a file, with the attribute that holds it."""
    return {k: v for base in reversed(cls.__mro__) for k, v in _DECLARED.get(base, {}).items()}


def schema() -> dict[str, type]:
    """The class of each tag that has been declared so far."""
    return dict(_CLASSES)


def _refuse(value: Any) -> Any:
    cls = type(value)
    raise ValueError(
        f"Cannot save {cls.__module__}.{cls.__name__}: a model file holds only bayescal's own "
        "parts, because it uses no pickle. Use bayescal's step, or apply this one to the spectra "
        "before fitting."
    )


def to_record(root: Any, undeclared: Callable[[Any], Any] = _refuse) -> Any:
    """Records, lists, arrays and scalars. What was one object stays one, so it is written once."""
    done: dict[int, tuple[Any, Any]] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, bool | int | float | str | np.ndarray):
            return value
        if id(value) not in done:
            done[id(value)] = value, converted(value)
        return done[id(value)][1]

    def converted(value: Any) -> Any:
        if (tag := _TAGS.get(type(value))) is not None:
            # A step that is only an option has not been fitted.
            held = {k: own for k, own in fields_of(type(value)).items() if hasattr(value, own)}
            return {"tag": tag} | {name: plain(getattr(value, own)) for name, own in held.items()}
        match value:
            case list():
                return [plain(item) for item in value]
            case tuple() | range():
                return {"tag": "tuple", "items": [plain(item) for item in value]}
            case pd.Index() | pd.Series():
                return np.asarray(value)
            case xr.DataArray() | pd.DataFrame():  # the option of a step
                table = xr.DataArray(value).reset_coords(drop=True).to_dict(data="array")
                return {"tag": "labelled", "table": plain(table)}
            case Mapping():
                keys, values = plain(list(value)), plain(list(value.values()))
                return {"tag": "mapping", "keys": keys, "values": values}
            case np.random.RandomState() | np.random.Generator():
                return None  # a fit records the seed that it drew from it
        return undeclared(value)

    return plain(root)


def from_record(root: Any, find: Callable[[str], type] = _CLASSES.__getitem__) -> Any:
    """The inverse of :func:`to_record`. No constructor runs, so nothing is fitted again."""
    done: dict[int, Any] = {}

    def built(data: Any) -> Any:
        if isinstance(data, list):
            return [built(item) for item in data]
        if not isinstance(data, dict):
            return data
        if id(data) not in done:
            done[id(data)] = converted(data)
        return done[id(data)]

    def converted(record: Record) -> Any:
        match record["tag"]:
            case "tuple":
                return tuple(built(record["items"]))
            case "labelled":
                return xr.DataArray.from_dict(built(record["table"]))
            case "mapping":
                return dict(zip(built(record["keys"]), built(record["values"]), strict=True))
        cls = find(record["tag"])
        instance: Any = object.__new__(cls)
        for name, own in fields_of(cls).items():
            if name in record:
                object.__setattr__(instance, own, built(record[name]))
            elif (default := _default(cls, own)) is not dataclasses.MISSING:
                object.__setattr__(instance, own, default)
        return instance

    return built(root)


def _default(cls: type, attribute: str) -> Any:
    for field in dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ():
        if field.name == attribute and field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
    parameter = inspect.signature(cls).parameters.get(attribute)
    if parameter is not None and parameter.default is not parameter.empty:
        return parameter.default
    return dataclasses.MISSING


def parts(root: Any) -> list[Any]:
    """Every object with a tag that ``root`` holds, itself first."""
    found: list[Any] = []

    def noted(part: Any) -> Any:
        found.append(part)
        return part

    rebuilt(root, noted)
    return found


def rebuilt(root: Any, swap: Callable[[Any], Any]) -> Any:
    """A copy in which each object with a tag has passed through ``swap``. Arrays are shared."""
    done: dict[int, tuple[Any, Any]] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(copied, value))
        if isinstance(value, dict):
            return {key: copied(item) for key, item in value.items()}
        if type(value) in _TAGS and id(value) not in done:
            done[id(value)] = value, with_copied_fields(swap(value))
        return done[id(value)][1] if type(value) in _TAGS else value

    def with_copied_fields(part: Any) -> Any:
        if type(part) not in _TAGS:
            return part
        instance = object.__new__(type(part))
        for own in fields_of(type(part)).values():
            if hasattr(part, own):
                object.__setattr__(instance, own, copied(getattr(part, own)))
        return instance

    return copied(root)


def digest(root: Any) -> str:
    """The SHA-256 of an object's record. A part that cannot be saved counts by its ``repr``."""
    done: dict[int, str] = {}

    def text(data: Any) -> str:
        if isinstance(data, list):
            return repr([text(item) for item in data])
        if not isinstance(data, dict | np.ndarray):
            return repr(data)
        if id(data) not in done:
            content: Any
            if isinstance(data, dict):
                content = repr({name: text(item) for name, item in data.items()}).encode()
            elif data.dtype.kind in "biuf":
                content = np.ascontiguousarray(data).data
            else:
                content = repr(data.tolist()).encode()
            done[id(data)] = hashlib.sha256(content).hexdigest()
        return done[id(data)]

    return text(to_record(root, repr))


def secret_generator(data: np.ndarray) -> np.random.Generator:
    """Repeatable only by someone who has the data. Known mixing weights could be undone."""
    return np.random.default_rng(int(digest({"export": data}), 16))
