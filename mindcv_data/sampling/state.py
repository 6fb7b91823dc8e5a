"""A loader's saved state: a position, and what the order depends on."""

from collections.abc import Mapping
from typing import Any

from ..base import checks
from ..base.errors import ConfigError
from .schedule import Position

STATE_VERSION = 1
IMAGES_KEY = "images_fingerprint"  # which a state may lack


def dump_state(position: Position, identity: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": STATE_VERSION, "epoch": position.epoch, "offset": position.offset, **identity}


def parse_state(state: object, identity: Mapping[str, Any]) -> Position:
    """The position in a state, if it was saved from the same order."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise checks.refuse("state", state, "the dict that loader.state_dict() returned")
    if state["version"] != STATE_VERSION:
        raise ConfigError(
            f"the loader state has version {checks.brief(state['version'])}, and this release reads version "
            f"{STATE_VERSION}. Upgrade mindcv_data."
        )
    compared = {key: value for key, value in identity.items() if key != IMAGES_KEY or key in state}
    differing = [key for key, value in compared.items() if state.get(key) != value]
    if differing:
        differences = [f"{key} was {checks.brief(state.get(key))} and is now {identity[key]!r}" for key in differing]
        advice = ""
        if "seed" in differing:  # sharding stops the seed from following MindSpore's, so one script can come to another
            advice += f" Pass seed={checks.brief(state.get('seed'))} for the dataset."
        if "data_fingerprint" in differing:
            advice += " If an earlier release saved it, the changelog has the arguments that read data as that did."
        raise ConfigError(
            f"the loader state is from another run: {'; '.join(differences)}.{advice} Use the same data and "
            "settings, or start an epoch afresh with loader.set_epoch()."
        )
    return Position(
        checks.whole("state['epoch']", state.get("epoch")),
        checks.whole("state['offset']", state.get("offset"), 0, identity["num_samples"] - 1),
    )
