"""Read YAML safely, and as people type it."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import yaml

from ...base.errors import ConfigError

_MOST_BYTES = 2**20
_MOST_VALUES = 200_000  # once aliases are expanded
_DEEPEST = 32
_TAG = "tag:yaml.org,2002:"
# PyYAML's own parser words its errors better, but takes up to 20 s a megabyte. libyaml reads longer texts.
_MOST_SLOW_BYTES = 2**14

# YAML 1.1 reads `1e-1` and `None` as text, `010` as eight and `1:30` as ninety. These do none of that.
_KINDS = {
    "null": r"(?i:null|none|~|)",
    "bool": r"(?i:true|false|yes|no|on|off)",
    "int": r"[-+]?[0-9][0-9_]{0,30}",
    "float": r"[-+]?(?:[0-9][0-9_]*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?\.(?i:inf|nan)",
    "merge": r"<<",
    "tuple": r"\([^(),]*,[^()]*\)",
}
_STR, _INT, _FLOAT, _SEQ, _MAP = (_TAG + kind for kind in ("str", "int", "float", "seq", "map"))
_TAGS: dict[str | None, str] = {kind: _TAG + kind for kind in _KINDS}
_KIND = re.compile("|".join(rf"(?P<{kind}>(?:{pattern})\Z)" for kind, pattern in _KINDS.items()))
_NUMBERS = re.compile(r" *-?[0-9]{1,30}(\.[0-9]*)? *")


class _Values:
    """What scalars mean, for either parser."""

    _tuple_bytes = 0

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        if kind is not yaml.ScalarNode:
            return _SEQ if kind is yaml.SequenceNode else _MAP
        match = _KIND.match(value) if implicit[0] else None
        return _TAGS[match.lastgroup] if match else _STR

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Scalars and flat collections are the bulk of a long file, so they skip PyYAML's bookkeeping."""
        kind = type(node)
        tag = node.tag
        value = node.value
        if kind is yaml.ScalarNode:
            if tag == _STR:
                return value
            if tag == _INT:
                return int(value.replace("_", ""))
            if tag == _FLOAT and _NUMBERS.fullmatch(value):
                return float(value)
        elif kind is yaml.SequenceNode:
            if tag == _SEQ and all(type(item) is yaml.ScalarNode for item in value):
                return list(map(self.construct_object, value))
        elif tag == _MAP and all(key.tag == _STR and type(key) is type(item) is yaml.ScalarNode for key, item in value):
            return {key.value: self.construct_object(item) for key, item in value}
        return yaml.constructor.SafeConstructor.construct_object(self, node, deep)  # type: ignore[arg-type]

    def construct_tuple(self, node: yaml.Node) -> Any:
        items = node.value[1:-1].split(",")
        if all(map(_NUMBERS.fullmatch, items)):
            return [float(item) if "." in item else int(item) for item in items]
        self._tuple_bytes += len(node.value)
        if self._tuple_bytes > _MOST_SLOW_BYTES:
            raise ConfigError(f"line {node.start_mark.line + 1}: over 16 KiB of lists are in ( ). Write them in [ ].")
        return parse_value(f"[{node.value[1:-1]}]")


class _ShortLoader(_Values, yaml.SafeLoader):
    """PyYAML's Python loader, for short files, with a limit on nesting."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > _DEEPEST:
            raise _too_deep(self.line)
        super().fetch_more_tokens()


class _LongLoader(_Values, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """The composer calls these two around every node, so a limit stops it before it overflows its stack."""

    def __init__(self, content: str | bytes) -> None:
        super().__init__(content)
        self._depth = self._nodes = 0

    def descend_resolver(self, parent: yaml.Node, _index: object) -> None:
        self._depth += 1
        self._nodes += 1
        if self._depth > 2 * _DEEPEST + 2:  # one indent can hold both a mapping and a list
            raise _too_deep(parent.start_mark.line)
        if self._nodes > _MOST_VALUES:
            raise ConfigError(f"the file has over {_MOST_VALUES:,} values. Move long lists to files of their own.")

    def ascend_resolver(self) -> None:
        self._depth -= 1


for _loader in (_ShortLoader, _LongLoader):
    _loader.add_constructor(_TAG + "tuple", _Values.construct_tuple)  # type: ignore[type-var]
    # `yaml.dump` writes a tuple with this tag.
    _loader.add_constructor(_TAG + "python/tuple", yaml.SafeLoader.yaml_constructors[_TAG + "seq"])


def _too_deep(line: int) -> ConfigError:
    return ConfigError(f"line {line + 1}: values are nested too deeply, over {_DEEPEST} levels. Use fewer.")


def read_yaml(path: str, text_keys: Collection[str]) -> dict[str, Any]:
    """The file's mapping. The values of `text_keys` stay as typed: a split named `007` is no number."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the file: {error.strerror}. Check the path.") from None
    if len(content) > _MOST_BYTES:
        raise ConfigError("the file is over the limit of 1 MiB. Move long lists to files of their own.")
    values = _load(content, text_keys)
    if not isinstance(values, dict):
        found = "no keys" if values is None else f"a {type(values).__name__}"
        raise ConfigError(
            f"the file holds {found}. Write lines such as `batch_size: 128`, with a plain space after the colon."
        )
    return {str(key): value for key, value in values.items()}


def parse_value(text: str) -> Any:
    """What this text would mean, unquoted, in a file; the text itself if it would mean nothing."""
    try:
        return _load(text, ())
    except ConfigError:
        return text


def _load(content: str | bytes, text_keys: Collection[str]) -> Any:
    try:
        if len(content) <= _MOST_SLOW_BYTES:
            loader = _ShortLoader(content)
        else:
            loader = _LongLoader(content)
        root = loader.get_single_node()
        if root is None:
            return None
        _count(root, {})
        for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode) and key.value in text_keys:
                _keep_as_text(value)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        # Not the error's own text, which quotes the line, and so perhaps a secret.
        mark = error.problem_mark
        place = ""
        if mark:
            place = f"line {mark.line + 1}, column {mark.column + 1}: "
        context = ""
        if error.context and error.context_mark:
            context = f" ({error.context} at line {error.context_mark.line + 1})"
        raise ConfigError(f"{place}{error.problem}{context}. {_advice(content)}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"at position {error.position}: {error.reason}. Save the file as plain UTF-8 text.") from None
    except ConfigError:
        raise
    except (ValueError, LookupError, OverflowError, AttributeError, TypeError) as error:  # it does not fit its `!!tag`
        raise ConfigError(f"a tagged value cannot be read ({type(error).__name__}). Remove the tag.") from None


def _advice(content: str | bytes) -> str:
    """Text pasted from a web page holds characters that look like a space or a colon, and are none."""
    if isinstance(content, bytes):
        text = content.decode(errors="replace")
    else:
        text = content
    odd = re.search("^[^#\n]*?([\u00a0\u2007\u202f\u3000\uff1a])", text, re.MULTILINE)
    if odd is None:
        return "Mend the YAML there."
    line = text.count("\n", 0, odd.start()) + 1
    return f"Line {line} has a {unicodedata.name(odd[1]).lower()}: type a plain one in its place."


def _count(node: yaml.Node, counted: dict[int, int]) -> int:
    """The values under a node once aliases are expanded. Refuses too many, and a key that comes twice."""
    if counted.get(id(node)) == 0:
        raise ConfigError(f"line {node.start_mark.line + 1}: an alias holds itself. Write the value out.")
    if id(node) not in counted:
        counted[id(node)] = 0
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        if isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in lines:
                    where = f"lines {lines[key.value]} and {key.start_mark.line + 1}"
                    raise ConfigError(f"the key {key.value!r} comes twice, on {where}. Keep one.")
                lines[key.value] = key.start_mark.line + 1
            children = [part for pair in node.value for part in pair]
        counted[id(node)] = 1 + sum(
            _count(child, counted) if child.value and type(child) is not yaml.ScalarNode else 1 for child in children
        )
        if counted[id(node)] > _MOST_VALUES:
            raise ConfigError(f"with its aliases expanded the file has over {_MOST_VALUES:,} values. Use fewer.")
    return counted[id(node)]


def _keep_as_text(node: yaml.Node) -> None:
    if isinstance(node, yaml.ScalarNode):
        names = [] if node.tag == _TAG + "null" and node.value != "none" else [node]  # which may be a mode
    else:
        if isinstance(node, yaml.MappingNode):
            names = [key for key, _ in node.value]
        else:
            names = node.value
    for name in names:
        if isinstance(name, yaml.ScalarNode) and name.tag.removeprefix(_TAG) in ("null", "bool", "int", "float"):
            name.tag = _TAG + "str"
