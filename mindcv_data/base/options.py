"""An option is declared once, as a field of an `Options` class. Its check and its YAML key follow from that."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, cast

from .errors import ConfigError, did_you_mean

Check = Callable[[str, Any], Any]
# How YAML spells a value that is text whatever it looks like. Paths may hold `~` and `${VARIABLE}`.
Form = Literal["text", "path", "texts", "path or values", "columns", "mapping"]
Kind = TypeVar("Kind", bound="Options")
Function = TypeVar("Function", bound=Callable[..., Any])


class Declaration(NamedTuple):
    """All that is known of one option, from which its check and its YAML key follow."""

    default: Any
    check: Check
    key: str | None  # in YAML; None for no key
    yaml_default: Any
    form: Form | None
    augments: bool  # only training has a use for it, and would go wrong without it


def option(
    default: Any = None,
    check: Callable[..., Any] | None = None,
    *limits: Any,
    key: str | None = "",
    yaml_default: Any = ...,
    form: Form | None = None,
    augments: bool = False,
) -> Any:
    """A field whose value goes through `check(name, value, *limits)`. The YAML key is its name, unless given."""

    def checked(name: str, value: Any) -> Any:
        return check(name, value, *limits) if check else value

    declared = Declaration(default, checked, key, default if yaml_default is ... else yaml_default, form, augments)
    return dataclasses.field(default=default, metadata={"option": declared})


@dataclasses.dataclass(frozen=True)
class Options:
    """None stands for an option's default."""

    def __post_init__(self) -> None:
        for name, declared in self.declarations().items():
            value = getattr(self, name)
            vars(self)[name] = declared.default if value is None else declared.check(name, value)

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        found = {field.name: field.metadata["option"] for field in dataclasses.fields(cls)}
        return {name: item._replace(key=name) if item.key == "" else item for name, item in found.items()}

    @classmethod
    def among(cls: type[Kind], arguments: Mapping[str, Any]) -> Kind:
        """From those of a function's arguments that are these options."""
        return cls(**{name: arguments[name] for name in cls.declarations() if name in arguments})

    @classmethod
    def from_keys(cls: type[Kind], config: Mapping[str, Any], **changes: Any) -> Kind:
        keyed = {name: item for name, item in cls.declarations().items() if item.key}
        for name, item in keyed.items():
            if item.key and item.key != name and config[item.key] is not None:
                item.check(item.key, config[item.key])  # so that an error names the key
        return cls(**{name: config[str(item.key)] for name, item in keyed.items()} | changes)


def refusing_unknown(hints: Mapping[str, str] | None = None) -> Callable[[Function], Function]:
    """Turns Python's TypeError for a misspelt keyword into a ConfigError that says what was meant.

    `hints` has advice for arguments that other libraries have.
    """

    def decorate(function: Function) -> Function:
        known = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            for name in (name for name in kwargs if name not in known):
                hint = (hints or {}).get(name) or did_you_mean(name, known) or f" It takes {', '.join(known)}."
                raise ConfigError(f"{function.__name__} has no argument {name!r}.{hint}")
            return function(*args, **kwargs)

        return cast(Function, checked)

    return decorate
