"""Our own facts about a packed split. They stand beside the index, which admits no extra keys."""

import json
from typing import Annotated

import pydantic

from ...storage.blocks import FormatError
from .mds import first_complaint

SIDECAR_NAME = "mindcv_data.json"
SIDECAR_VERSION = 1

_Count = Annotated[int, pydantic.Field(ge=0, lt=2**62)]


class _Versioned(pydantic.BaseModel):
    version: int = SIDECAR_VERSION


class Sidecar(_Versioned):
    shards_sha256: str  # ties the sidecar to one index
    class_names: list[str] | None
    class_counts: list[_Count]
    image_shape: tuple[_Count, _Count, _Count] | None

    def dump(self) -> bytes:
        return json.dumps(self.model_dump(), indent=1).encode()


def parse_sidecar(data: bytes) -> Sidecar:
    try:
        text = data.decode("utf-8-sig", "replace")
        version = _Versioned.model_validate_json(text).version
        if version != SIDECAR_VERSION:
            raise FormatError(f"it has version {version}, which needs a later release of mindcv_data")
        return Sidecar.model_validate_json(text)
    except pydantic.ValidationError as error:
        raise FormatError(first_complaint(error)) from None
