"""Policy strings such as `rand-m9-mstd0.5-inc1`, under MindCV's names and timm's."""

import re
from collections.abc import Mapping
from typing import Any

from ..base import checks
from ..base.errors import ConfigError, did_you_mean
from .magnitudes import Canvas
from .operation import Operation
from .policies import TABLES, AugMix, AutoAugment, RandAugment, TrivialAugmentWide

_SYNONYMS = {"randaug": "rand", "autoaug": "original", "autoaugr": "originalr"}
_OPERATION_WORDS = {"w0": "tweights", "tweights": "tweights", "t3a": "t3a", "t3aw": "t3aw"}

# Each option's default, lowest and highest value. An int default means whole numbers only.
_SPREAD = (0.0, 0, float("inf"))
_OPTIONS: dict[str, dict[str, tuple[float, float, float]]] = {
    "rand": {
        "m": (10.0, 0, 100),
        "n": (2, 0, 100),
        "p": (0.5, 0, 1),
        "mstd": _SPREAD,
        "mmax": (10.0, 0, 100),
        "inc": (0, 0, 1),
    },
    **{name: {"mstd": _SPREAD} for name in TABLES["policies"]},
    "augmix": {
        "m": (3.0, 0, 100),
        "w": (3, 1, 100),
        "d": (0, 0, 100),
        "a": (1.0, 0.001, 1000),
        "mstd": (float("inf"), 0, float("inf")),
        "b": (0, 0, 1),  # timm's other way to work out the same sum
    },
    "trivialaugwide": {"m": (31, 1, 31)},
}


def parse_policy(text: str, canvas: Canvas, defaults: Mapping[str, float] | None = None) -> Operation:
    if not isinstance(text, str):
        raise checks.refuse("auto_augment", text, "a string such as 'randaug-m9-mstd0.5'")
    name, *words = (word.strip() for word in text.lower().split("-"))
    known = [*_SYNONYMS, *_OPTIONS]
    if name not in known:
        allowed = f"one of {', '.join(known)}, then any options"
        raise ConfigError(f"{checks.refuse('auto_augment', text, allowed)}{did_you_mean(name, known)}")
    name = _SYNONYMS.get(name, name)
    tables = []
    if name == "rand":
        tables = [_OPERATION_WORDS[word] for word in words if word in _OPERATION_WORDS]
    if len(tables) > 1:
        raise checks.refuse("auto_augment", text, f"at most one of {', '.join(_OPERATION_WORDS)}")
    options = {
        key: (type(usual)((defaults or {}).get(key, usual)), *span) for key, (usual, *span) in _OPTIONS[name].items()
    }
    value = _read_options(text, [word for word in words if not tables or word not in _OPERATION_WORDS], options)
    if name == "rand":
        if tables:
            operations = tables[0]
        else:
            operations = "rand_increasing" if value["inc"] else "rand"
        if operations in TABLES["op_weights"] and value["n"] > len(TABLES["op_weights"][operations]):
            raise checks.refuse("auto_augment", text, f"n of at most {len(TABLES['op_weights'][operations])}")
        return RandAugment(value["m"], value["n"], value["p"], value["mstd"], value["mmax"], operations, canvas)
    if name == "augmix":
        return AugMix(value["m"], value["w"], value["d"], value["a"], canvas._replace(reach=0.3), value["mstd"])
    if name == "trivialaugwide":
        return TrivialAugmentWide(value["m"], canvas)
    return AutoAugment(name, value["mstd"], canvas)


def _read_options(text: str, words: list[str], options: Mapping[str, tuple[float, ...]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for word in words:
        match = re.fullmatch(r"([a-z]+?)(inf|[0-9]{1,9}\.?[0-9]{0,20}|\.[0-9]{1,20})", word)
        if not match or match[1] not in options or match[1] in values:
            allowed = (
                f"options from {', '.join(options)}, each once and with a number, in place of {checks.brief(word)}"
            )
            raise checks.refuse("auto_augment", text, allowed)
        key = match[1]
        amount = float(match[2])
        default, low, high = options[key]
        if not low <= amount <= high or (isinstance(default, int) and not amount.is_integer()):
            kind = "a whole number" if isinstance(default, int) else "a number"
            raise checks.refuse("auto_augment", text, f"{kind} from {low} to {high} for {key}")
        values[key] = type(default)(amount)
    return {key: values.get(key, default) for key, (default, _, _) in options.items()}
