"""WebDataset, Parquet and MindRecord, written without the package's help.

Each writer takes a root, a split, and lists of names (such as `cat/1.jpg`), image files' bytes and labels.
"""

import io
import json
import tarfile
from pathlib import Path

import numpy as np


def _parts(count, files):
    return [part.tolist() for part in np.array_split(np.arange(count), min(files, count))]


def write_tar(path, members, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w", **options) as tar:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 0.5  # which takes a pax header, as from webdataset's own writer
            tar.addfile(member, io.BytesIO(data))


def write_webdataset(root, split, names, images, labels, files=2, info=False):
    """A label that is no whole number goes into a `.json`. `info` adds the split to timm's `_info.json`."""
    root, stated = Path(root), {"filenames": [], "shard_lengths": []}
    for number, rows in enumerate(_parts(len(names), files)):
        members = []
        for row in rows:
            key, label = names[row].rpartition(".")[0], np.asarray(labels[row]).tolist()
            suffix, value = ("cls", label) if isinstance(label, int) else ("json", {"label": label})
            members += [(f"{key}.{suffix}", json.dumps(value).encode()), (names[row], bytes(images[row]))]
        write_tar(root / f"{split}-{number:04}.tar", members)
        stated["filenames"].append(f"{split}-{number:04}.tar")
        stated["shard_lengths"].append(len(rows))
    if info:
        path = root / "_info.json"
        splits = json.loads(path.read_text())["splits"] if path.exists() else {}
        path.write_text(json.dumps({"splits": splits | {split: stated}}))
    return root


def write_parquet(root, split, names, images, labels, files=2, class_names=None, **options):
    """As Hugging Face exports it. `options` go to pyarrow."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    (Path(root) / "data").mkdir(parents=True, exist_ok=True)
    features = {"image": {"_type": "Image"}} | (
        {"label": {"_type": "ClassLabel", "names": class_names}} if class_names else {}
    )
    parts = _parts(len(names), files)
    for number, rows in enumerate(parts):
        columns = {
            "image": [{"bytes": bytes(images[row]), "path": names[row]} for row in rows],
            "label": [np.asarray(labels[row]).tolist() for row in rows],
        }
        table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
        path = Path(root) / f"data/{split}-{number:05}-of-{len(parts):05}.parquet"
        pq.write_table(table, path, **{"row_group_size": 4} | options)
    return Path(root)


def write_mindrecord(root, split, names, images, labels, files=2, page_size=2**15):
    """By MindSpore's own writer, which deals the rows out to the files in runs."""
    from mindspore.mindrecord import FileWriter

    Path(root).mkdir(parents=True, exist_ok=True)
    labels = [np.asarray(label) for label in labels]
    kind = {"i": "int64", "u": "int64", "f": "float32", "U": "string"}[labels[0].dtype.kind]
    writer = FileWriter(str(Path(root) / f"{split}.mindrecord"), min(files, len(names)), overwrite=True)
    writer.set_header_size(2**17)
    writer.set_page_size(max(page_size, 2 ** max(map(len, images)).bit_length() * 2))
    label = {"type": kind, "shape": [-1]} if labels[0].ndim else {"type": kind}
    writer.add_schema({"file_name": {"type": "string"}, "label": label, "data": {"type": "bytes"}})
    writer.write_raw_data(
        [
            {"file_name": name, "label": value.astype(kind) if value.ndim else value.item(), "data": bytes(image)}
            for name, image, value in zip(names, images, labels, strict=True)
        ]
    )
    writer.commit()
    return Path(root)
