"""A released name keeps its arguments, their order and their defaults. Running this file records new ones."""

import inspect
import json
import re

import pytest

import mindcv_data as md
from mindcv_data.api.config.keys import KEYS
from mindcv_data.formats.items import ItemOptions
from mindcv_data.formats.request import SourceOptions
from mindcv_data.ms.datasets import ReaderOptions
from mindcv_data.sampling.selection import SamplingOptions
from mindcv_data.transforms.options import TransformOptions
from support.data import FIXTURES, numbered

ANSWERS = FIXTURES / "signatures.json"
LOADER_METHODS = (
    *("set_epoch", "state_dict", "load_state_dict", "set_init_step", "create_tuple_iterator", "create_dict_iterator"),
    *("get_dataset_size", "get_batch_size", "num_classes", "output_shapes", "output_types"),
)
# Defaults that changed on purpose, since the old value still works and the new one only picks better.
CHANGED_DEFAULTS = {("pack_dataset", "shard_size"): "None"}


def public_callables():
    found = {name: getattr(md, name) for name in md.__all__}
    found = {
        name: value for name, value in found.items() if callable(value) and not name.endswith(("Error", "Warning"))
    }
    loader = md.create_loader(numbered(2), 1, transform=[])
    found |= {f"loader.{name}": getattr(loader, name) for name in LOADER_METHODS}
    return found | {"LoaderCheckpoint.restore": md.LoaderCheckpoint.restore, "Mixup.__call__": md.Mixup.__call__}


def arguments(function):
    function = function.__init__ if inspect.isclass(function) else function
    return [
        [argument.name, argument.kind.name, None if argument.default is argument.empty else repr(argument.default)]
        for argument in inspect.signature(function).parameters.values()
        if argument.kind is not argument.VAR_KEYWORD
    ]


def documented_arguments(function):
    entries = re.findall(r"^ {4}(\w+(?:, \w+)*): ", inspect.getdoc(function), re.MULTILINE)
    return sorted(", ".join(entries).split(", "))


def offered():
    return {
        "names": md.__all__,
        "arguments": {name: arguments(function) for name, function in public_callables().items()},
        "yaml defaults": {name: key.default for name, key in KEYS.items()},
    }


@pytest.fixture(scope="module")
def released():
    return json.loads(ANSWERS.read_text())


def test_names_stay(released):
    assert set(released["names"]) - set(md.__all__) == set()


def test_arguments_stay_and_new_ones_are_optional_keywords(released):
    now = offered()["arguments"]
    for name, before in released["arguments"].items():
        before = [[old, kind, CHANGED_DEFAULTS.get((name, old), default)] for old, kind, default in before]
        kept = [argument for argument in now[name] if argument[0] in [old[0] for old in before]]
        # An argument may gain a default; it may not change or lose one.
        assert [[*new[:2], old[2] and new[2]] for new, old in zip(kept, before, strict=True)] == before, name
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in (a for a in now[name] if a not in kept))


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        (md.create_dataset, [SourceOptions, SamplingOptions, ReaderOptions]),
        (md.from_samples, [ItemOptions, SamplingOptions]),
        (md.create_transforms, [TransformOptions]),
    ],
)
def test_help_shows_every_option_with_its_default(function, kinds):
    parameters = inspect.signature(function).parameters
    declared = {name: one.default for kind in kinds for name, one in kind.declarations().items()}
    assert {name: parameters[name].default for name in declared} == declared
    assert all(parameter.annotation is not parameter.empty for parameter in parameters.values())
    assert documented_arguments(function) == sorted(parameters)
    with pytest.raises(md.ConfigError, match=f"Did you mean '{list(declared)[-1]}'"):
        function(**{list(declared)[-1] + "s": 1})


@pytest.mark.parametrize(
    "name",
    ["create_loader", "from_arrays", "split_dataset", "subset_dataset", "concat_datasets", "pack_dataset", "seeded"],
)
def test_each_argument_is_explained(name):
    assert documented_arguments(getattr(md, name)) == sorted(inspect.signature(getattr(md, name)).parameters)


def test_yaml_keys_keep_their_defaults(released):
    assert released["yaml defaults"].items() <= offered()["yaml defaults"].items()


if __name__ == "__main__":
    recorded, current = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {}, offered()
    merged = {"names": sorted({*recorded.get("names", ()), *current["names"]})}
    merged |= {part: current[part] | recorded.get(part, {}) for part in ("arguments", "yaml defaults")}
    ANSWERS.write_text(json.dumps(merged).replace("]], ", "]],\n") + "\n")
