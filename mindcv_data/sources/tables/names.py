"""What people call a table's columns, the surest name first, and its empty cells."""

import re

IMAGE_NAMES = tuple(
    """filepath imagepath imgpath path filepaths filename imagefile imagename imgname fname file image img images
    imageid imgid imageindex fileid idcode id name""".split()  # noqa: SIM905
)
LABEL_NAMES = tuple(
    """label labels class classes classname classid labelid labelname target targets category categories categoryid
    tags y predictionstring""".split()  # noqa: SIM905
)
SPLIT_NAMES = ("split", "subset", "partition", "set", "phase")
# Never taken for the label unless it is asked for.
SIDE_NAMES = (*SPLIT_NAMES, "", "unnamed0", "index", "fold", "kfold", "weight", "group", "patient", "patientid", "site")
# How a cell says that it has no value.
GAPS = frozenset(("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "?", "-"))


def bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
