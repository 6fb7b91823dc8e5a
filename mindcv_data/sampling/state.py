"""A loader's saved state: a bookmark, and what the order depends on."""

from collections.abc import Mapping
from typing import Any

from .. import checks
from ..errors import ConfigError
from .schedule import Bookmark

STATE_VERSION = 1


def dump_state(bookmark: Bookmark, identity: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": STATE_VERSION, "epoch": bookmark.epoch, "offset": bookmark.offset, **identity}


def parse_state(state: object, identity: Mapping[str, Any]) -> Bookmark:
    """The bookmark in a state, if it was saved from the same order."""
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
        # Sharding stops the seed from following MindSpore's, so the same script can come to another one.
        seed = f" Pass seed={checks.brief(state.get('seed'))} for the dataset." * (
            state.get("seed") != identity["seed"]
        )
        raise ConfigError(
            f"the loader state is from another run: {'; '.join(differences)}.{seed} Use the same data and "
            "settings, or start an epoch afresh with loader.set_epoch()."
        )
    return Bookmark(
        checks.whole("state['epoch']", state.get("epoch")),
        checks.whole("state['offset']", state.get("offset"), 0, identity["num_samples"] - 1),
    )
