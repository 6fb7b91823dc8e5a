"""A loader's saved state: a place, and what the order depends on."""

from collections.abc import Mapping
from typing import Any

from .. import checks
from ..errors import ConfigError
from .schedule import Place

STATE_VERSION = 1


def dump_state(place: Place, identity: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": STATE_VERSION, "epoch": place.epoch, "offset": place.offset, **identity}


def parse_state(state: Any, identity: Mapping[str, Any]) -> Place:
    """The place in a state, if it was saved from the same order."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise checks.refuse("state", state, "the dict that loader.state_dict() returned")
    if state["version"] != STATE_VERSION:
        raise ConfigError(
            f"the loader state has version {checks.brief(state['version'])}, and this release reads version "
            f"{STATE_VERSION}. Upgrade mindcv_data."
        )
    differences = [
        f"{key} was {checks.brief(state.get(key))} and is now {value!r}"
        for key, value in identity.items()
        if state.get(key) != value
    ]
    if differences:
        raise ConfigError(
            f"the loader state is from another run: {'; '.join(differences)}. Use the same data and settings, or "
            "start an epoch afresh with loader.set_epoch()."
        )
    return Place(
        checks.whole("state['epoch']", state.get("epoch")),
        checks.whole("state['offset']", state.get("offset"), 0, identity["num_samples"] - 1),
    )
