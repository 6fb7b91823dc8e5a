"""From a name, a root and a split to a Source."""

from ..base import checks
from ..base.errors import ConfigError
from ..base.names import is_url, redact
from ..formats.request import SourceOptions, Training
from ..sources.base import Found, Source
from .calls import given_options, settled_options
from .finding import FORMAT_NAMES, find_split, make_request
from .numbering import count_over_root, read_split
from .overlap import refuse_files_of_training
from .siblings import Siblings
from .split import Split


def open_source(
    name: str, root: object, split: str, options: SourceOptions, training: Training | None = None
) -> Source:
    if not isinstance(split, str):
        raise checks.refuse("split", split, "a split's name, or '' for the root itself")
    if options.format is not None:
        checks.choice("format", options.format, FORMAT_NAMES)
    request = make_request(name, root, split, options)._replace(training=training)
    stated = {"name": name, "root": redact(str(root)) if is_url(root) else request.root, "split": split}
    found = find_split(request)
    source = open_split(found) if isinstance(found, Split) else found
    if lacking := options.further_columns.keys() - source.targets.schema.keys():
        raise ConfigError(f"{name} has no column {min(lacking)!r}. Leave columns out.")
    place, settled = source.found or Found(request.root, {})
    source.found = Found(place, stated | given_options(options) | dict(settled))
    return source


def open_split(split: Split) -> Source:
    """Opens a split with the root's one numbering. It stops if the split is held out and has files of training."""
    siblings = Siblings(split)
    source, fields = read_split(siblings)
    if not split.request.options.allow_overlap and not split.request.training:
        refuse_files_of_training(siblings, source)
    count_over_root(split, source)
    source.found = Found(split.records.path, settled_options(split, source, fields))
    return source
