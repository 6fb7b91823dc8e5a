"""Our own facts about a packed split. They stand beside the index, which admits no extra keys."""

import functools
import hashlib
import io
import json
import os
import zipfile
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from ...columns.kind import Kind, Schema
from ...columns.kinds import KINDS
from ...columns.schema import LABEL
from ...files.base import FormatError

SIDECAR_NAME = "mindcv_data.json"
ROSTER_NAME = "mindcv_data.npz"
SIDECAR_VERSION = 4

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Dtype = Literal["bool", "int32", "int64", "float32", "str"]
_Target = tuple[str, str, _Dtype, tuple[_Count, ...]]  # a column, and the name, type and shape of its kind
_FACTS_OF_VERSION_3 = ("ignore_label", "most_objects", "mirrored_keypoints", "category_ids", "keypoint_names")


class Sidecar(msgspec.Struct, kw_only=True, dict=True):
    """What `pack` knows of a split and MDS has no place for."""

    version: int = SIDECAR_VERSION
    shards_sha256: str  # ties the sidecar to one index
    class_names: list[str] | None
    class_counts: list[_Count]
    image_shape: tuple[_Count, _Count, _Count] | None
    # Version 1 has neither of these.
    targets: tuple[_Target, ...] = ((LABEL, "class", "int32", ()),)
    roster_sha256: str | None = None
    facts: dict[str, dict[str, Any]] = {}  # by column, the further fields of its kind
    # From version 4 on. If it is true, the roster has the original sizes. None means that nobody can tell.
    is_shrunk: bool | None = None

    @classmethod
    def of_columns(cls, columns: Schema, **others: Any) -> "Sidecar":
        targets: Any = [(column, kind.name, kind.dtype, kind.shape) for column, kind in columns.items()]
        further = {column: vars(kind).keys() - vars(Kind()).keys() for column, kind in columns.items()}
        facts = {
            column: {name: getattr(columns[column], name) for name in sorted(names)}
            for column, names in further.items()
        }
        return cls(targets=targets, facts=facts, **others)

    @functools.cached_property
    def columns(self) -> Schema:
        columns = {}
        for column, name, dtype, shape in self.targets:
            if name not in KINDS:
                raise FormatError(f"it has a column of the kind {name!r}, which needs a later release of mindcv_data")
            fields = self.facts.get(column, {}) | {"dtype": dtype, "shape": shape}
            columns[column] = msgspec.convert(fields, KINDS[name])
        return columns

    def dump(self) -> bytes:
        return json.dumps(msgspec.structs.asdict(self), indent=1).encode()


def parse_sidecar(data: bytes) -> Sidecar:
    try:
        # Not msgspec's parser, which refuses the escapes that stand for a name's bytes where it is not UTF-8.
        values = msgspec.convert(json.loads(data), dict[str, Any])
        if (version := values.get("version", 1)) not in range(1, SIDECAR_VERSION + 1):
            raise FormatError(f"it has version {version}, which needs a later release of mindcv_data")
        if isinstance(values.get("annotations"), list):  # version 3 had one list of facts, which were the label's
            values["facts"] = {LABEL: dict(zip(_FACTS_OF_VERSION_3, values["annotations"], strict=False))}
        sidecar = msgspec.convert(values, Sidecar)
        sidecar.columns  # noqa: B018 - so that a wrong kind is reported as this file's
        return sidecar
    except msgspec.ValidationError as error:
        raise FormatError(str(error)) from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is not JSON ({error})") from None


def stored_name(column: str) -> str:
    """A target's name in the shards, where the image is `x`."""
    if column == LABEL:
        return "y"
    return f"_{column}" if column in ("x", "y") else column


def stored_original(column: str) -> str:
    """The name under which the shards keep a column as it was before it was shrunk."""
    return f"original_{stored_name(column)}"


class Roster(NamedTuple):
    """Each sample's id, class, original size and origin. They have their own file, so reading them fetches no shard."""

    ids: Sequence[str] | Sequence[int]
    classes: np.ndarray | None
    original_sizes: np.ndarray | None = None
    origins: np.ndarray | None = None

    def dump(self) -> bytes:
        numbers = {"classes": self.classes, "original_sizes": self.original_sizes}
        arrays = {name: values.astype("<i4") for name, values in numbers.items() if values is not None}
        if self.origins is not None:
            arrays["origins"] = self.origins.astype("<u8")
        if all(type(name) is int and abs(name) < 2**63 for name in self.ids):
            arrays["numbers"] = np.array(self.ids, "<i8")
        else:
            arrays["names"] = np.frombuffer(os.fsencode("\0".join(map(str, self.ids))), np.uint8)
        file = io.BytesIO()
        np.savez(file, **arrays)
        return file.getvalue()


def parse_roster(data: bytes, sidecar: Sidecar, count: int) -> Roster:
    if hashlib.sha256(data).hexdigest() != sidecar.roster_sha256:
        raise FormatError(f"it is not the one that {SIDECAR_NAME} describes")
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            if sum(member.file_size for member in arrays.zip.infolist()) > len(data):
                raise FormatError("it is compressed")
            if "numbers" in arrays:
                ids = arrays["numbers"].tolist()
            else:
                ids = os.fsdecode(bytes(arrays["names"])).split("\0")
            classes = arrays.get("classes")
            sizes = arrays["original_sizes"].reshape(count, 2) if sidecar.is_shrunk else None
            origins = arrays["origins"].astype(np.uint64).reshape(count) if "origins" in arrays else None
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise FormatError(f"it is no list of samples ({error})") from None
    if len(ids) != count or (classes is not None and (classes.shape != (count,) or classes.min() < 0)):
        raise FormatError(f"it does not list {count:,} samples")
    return Roster(ids, classes, sizes, origins)
