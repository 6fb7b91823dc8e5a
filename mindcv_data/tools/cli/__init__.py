"""The command line: from its words to a config and a command."""

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, Any, NoReturn

from ... import __version__
from ...base.errors import ConfigError, DataError, did_you_mean, printable

if TYPE_CHECKING:
    from ...api.config.recipe import Config

_COMMANDS = {
    "download": "fetch a known dataset",
    "info": "show splits, classes, transforms and steps",
    "preview": "draw augmented samples as a PNG grid",
    "bench": "measure images a second, and where the time goes",
    "stats": "compute the mean and std, ready to paste into a config",
    "verify": "decode everything and report faults",
    "pack": "write every split as streaming shards",
}
_DATA = "CONFIG.yaml | DATASET [ROOT] | ROOT"


class _Parser(argparse.ArgumentParser):
    """Reports a wrong argument in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"mindcv-data: error: {printable(message)}. See `{self.prog} --help`.\n")


def _command_parser(command: str) -> _Parser:
    usage = f"%(prog)s {{{_DATA}}} [key=value ...] [options]"
    parser = _Parser(prog=f"mindcv-data {command}", usage=usage, description=_COMMANDS[command], allow_abbrev=False)
    add = parser.add_argument
    add("words", nargs="*", metavar="DATA, key=value", help="a config or a dataset and root, then any YAML keys")
    add("-c", "--config", help="another way to name the config")
    add("--json", action="store_true", help="print JSON")
    if command in ("preview", "bench", "stats"):
        add("--split", help="train, val or test (default: the first that is there)")
    if command == "preview":
        add("-o", "--out", default="preview.png", help="the picture to write (default: %(default)s)")
        add("--count", type=int, default=16, help="how many samples (default: %(default)s)")
        add("--same", type=int, metavar="INDEX", help="show this one image under many draws")
    if command == "bench":
        add("--seconds", type=float, default=10, help="how long to run (default: %(default)s)")
    if command == "stats":
        add("--samples", type=int, help="measure a seeded sample of this size")
    if command == "pack":
        add("-o", "--out", required=True, help="the root to write <split>/ folders in")
        add("--short-side", type=int, help="shrink larger images to this short side")
        add("--quality", type=int, default=90, help="JPEG quality of shrunk images (default: %(default)s)")
        add("--shard-size", help="such as 64MiB (default: one that shuffles well)")
        add("--encoding", default="file", help="raw stores decoded pixels (default: %(default)s)")
        add("--compression", help="gz, bz2 or zstd, with an optional :level")
        add("--overwrite", action="store_true", help="replace shards that are there")
    return parser


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    overview = "\n".join(f"  {name:10}{summary}" for name, summary in _COMMANDS.items())
    parser = _Parser(
        prog="mindcv-data",
        usage=f"%(prog)s COMMAND {{{_DATA}}} [key=value ...] [options]",
        description=f"commands:\n{overview}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument(
        "command", choices=_COMMANDS, metavar="COMMAND", help="one of the above; each has its own --help"
    )
    chosen = parser.parse_args(argv[:1])
    return _command_parser(chosen.command).parse_intermixed_args(argv[1:], chosen)


def _config(args: argparse.Namespace) -> "Config":
    from ...api.config import mindyolo
    from ...api.config.recipe import Config, load_config
    from ...base.names import dataset_name
    from ...discovery.known import DOWNLOADABLE, resolve_root

    pairs = [word for word in args.words if re.match(r"[\w-]+=", word) and not os.path.exists(word)]
    overrides = dict(word.split("=", 1) for word in pairs)
    data = [*filter(None, [args.config]), *(word for word in args.words if word not in pairs)]
    if len(data) == 1 and (args.config or data[0].lower().endswith((".yaml", ".yml"))):
        _refuse_unknown(overrides.keys() - mindyolo.DEFAULTS.keys())
        config = load_config(data[0], **overrides)
        if not mindyolo.is_mindyolos(config):
            _refuse_unknown(overrides.keys())
        return config
    _refuse_unknown(overrides.keys())
    if len(data) == 1:
        name = dataset_name(data[0])
        is_name = name in DOWNLOADABLE or args.command == "download"
        data = [name, resolve_root(name, None)] if is_name else ["", data[0]]
    if len(data) != 2 or args.config:
        raise ConfigError(
            f"give {_DATA}, and not {len(data)} such words. Other settings are written key=value, in quotes if they "
            "have spaces."
        )
    return Config({"dataset": data[0], "data_dir": data[1]} | overrides, "")


def _refuse_unknown(keys: Set[str]) -> None:
    from ...api.config.keys import KEYS
    from ...api.config.spelling import PYTHON_NAMES

    for key in keys - KEYS.keys():
        hint = f" Did you mean {PYTHON_NAMES[key][0]!r}?" if key in PYTHON_NAMES else did_you_mean(key, KEYS)
        raise ConfigError(f"{key!r} is no data key.{hint or ' docs/yaml.md lists them.'}")


def _show_warning(message: Warning | str, *_: Any) -> None:
    print(f"mindcv-data: warning: {printable(message)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """0 for success, 1 for an error or a fault in the data, 2 for wrong usage."""
    if argv is None:  # the process is ours
        argv = sys.argv[1:]
        os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    args = _parse(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning  # type: ignore[assignment]
            from . import commands, walking  # after parsing, so that --help is instant

            command = getattr(walking, args.command, None) or getattr(commands, args.command)
            report, lines = command(_config(args), args)
        print(json.dumps(report, indent=2) if args.json else "\n".join(map(printable, lines)), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 1
    except (DataError, OSError) as error:
        print(f"mindcv-data: error: {printable(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0 if report.get("ok", True) else 1
