"""Stores one table of samples in every format, without the package's help.

A writer takes a folder, the rows of each split, and the names of their columns. A row is a file's name, its bytes and
a value for each column. It returns a function that opens a split. A new format joins by a line in `WRITERS`.
"""

import csv
import json
import struct

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import mindcv_data as md
from support.containers import write_tar


def _opener(root, **fixed):
    def open_split(split, **options):
        chosen = {name: value(split) if callable(value) else value for name, value in fixed.items()}
        return md.create_dataset(root=root, split=split, shuffle=False, **chosen, **options)

    return open_split


def _write_files(root, splits):
    (root / "images").mkdir(parents=True)
    for rows in splits.values():
        for name, data, *_ in rows:
            (root / "images" / name).write_bytes(data)


def _table(suffix, save):
    def write(root, splits, columns):
        _write_files(root, splits)
        for split, rows in splits.items():
            save(root / f"{split}.{suffix}", ["file_name", *columns], [[name, *values] for name, _, *values in rows])
        return _opener(root, labels=lambda split: f"{split}.{suffix}")

    return write


def _printed(rows):
    return [[str(value) if isinstance(value, list) else value for value in row] for row in rows]


def _save_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *_printed(rows)])


def _save_json_lines(path, header, rows):
    path.write_text("".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in rows))


def _save_workbook(path, header, rows):
    book = openpyxl.Workbook()
    for row in [header, *_printed(rows)]:
        book.active.append(row)
    book.save(path)


def _arrow_table(header, rows):
    return pa.Table.from_pylist([dict(zip(header, row, strict=True)) for row in rows])


def _save_parquet(path, header, rows):
    pq.write_table(_arrow_table(header, rows), path)


def frame(root, splits, columns):
    _write_files(root, splits)
    frames = {
        split: pd.DataFrame([[name, *values] for name, _, *values in rows], columns=["file_name", *columns])
        for split, rows in splits.items()
    }
    whole = pd.concat([part.assign(split=split) for split, part in frames.items()])
    return _opener(root, labels=whole)


def parquet_of_paths(root, splits, columns):
    _table("parquet", _save_parquet)(root, splits, columns)
    return _opener(root)


def parquet(root, splits, columns):
    root.mkdir()
    for split, rows in splits.items():
        _save_parquet(root / f"{split}.parquet", ["file_name", "image", *columns], rows)
    return _opener(root)


def webdataset(root, splits, columns):
    for split, rows in splits.items():
        members = []
        for name, data, *values in rows:
            facts = json.dumps(dict(zip(columns, values, strict=True))).encode()
            members += [(name, data), (f"{name.partition('.')[0]}.json", facts)]
        write_tar(root / f"{split}-000.tar", members)
    return _opener(root)


def _kind(values):
    items = np.concatenate([np.ravel(value) for value in values])
    return {"i": "int64", "b": "int64", "f": "float64", "U": "string"}[items.dtype.kind]


def mindrecord(root, splits, columns):
    from mindspore.mindrecord import FileWriter

    root.mkdir()
    for split, rows in splits.items():
        stored = [dict(zip(["file_name", "data", *columns], row, strict=True)) for row in rows]
        schema = {"file_name": {"type": "string"}, "data": {"type": "bytes"}}
        for name in columns:
            values = [row[name] for row in stored]
            is_array = isinstance(values[0], list) and _kind(values) != "string"
            schema[name] = {"type": _kind(values), **({"shape": [-1]} if is_array else {})}
            for row in stored:
                plain = int(row[name]) if isinstance(row[name], bool) else _printed([[row[name]]])[0][0]
                row[name] = np.array(row[name], _kind(values)) if is_array else plain
        writer = FileWriter(str(root / f"{split}.mindrecord"))
        writer.set_header_size(2**15)
        writer.set_page_size(2**15)
        writer.add_schema(schema)
        writer.write_raw_data(stored)
        writer.commit()
    return _opener(root)


def mds(root, splits, columns):
    """One shard a split, in which every column has a length in front and is stored as bytes, `str` or `json`."""
    for split, rows in splits.items():
        samples = []
        for name, data, *values in rows:
            fields = [name.encode(), data, *(json.dumps(value).encode() for value in values)]
            samples.append(struct.pack(f"<{len(fields)}I", *map(len, fields)) + b"".join(fields))
        offsets = np.cumsum([4 * (len(rows) + 2), *map(len, samples)])
        shard = struct.pack(f"<{len(rows) + 2}I", len(rows), *offsets) + b"".join(samples)
        entry = {"format": "mds", "compression": None, "zip_data": None, "samples": len(rows)}
        entry["raw_data"] = {"basename": "shard.00000.mds", "bytes": len(shard), "hashes": {}}
        entry["column_names"] = ["file_name", "image", *columns]
        entry["column_encodings"] = ["str", "bytes", *["json"] * len(columns)]
        entry["column_sizes"] = [None] * (2 + len(columns))
        (root / split).mkdir(parents=True)
        (root / split / "shard.00000.mds").write_bytes(shard)
        (root / split / "index.json").write_text(json.dumps({"version": 2, "shards": [entry]}))
    return _opener(root)


WRITERS = {
    "csv": _table("csv", _save_csv),
    "jsonl": _table("jsonl", _save_json_lines),
    "xlsx": _table("xlsx", _save_workbook),
    "parquet table": _table("parquet", _save_parquet),
    "parquet of paths": parquet_of_paths,
    "frame": frame,
    "parquet": parquet,
    "webdataset": webdataset,
    "mindrecord": mindrecord,
    "mds": mds,
}
