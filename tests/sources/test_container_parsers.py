"""Whatever its bytes, a container gives samples or an error of ours that names it."""

import io
import shutil
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.sources.containers import mindrecord, parquet, tar, webdataset
from mindcv_data.sources.containers.contents import Columns, Window
from mindcv_data.sources.containers.parquet_pages import plain_values
from mindcv_data.storage.blocks import File, FormatError
from support.containers import write_mindrecord, write_parquet, write_webdataset

COLUMNS = Columns(None, None, True)
SAMPLES = [f"{n}.png" for n in range(4)], [b"image %d" % n for n in range(4)], [[0, 300], [1], [2], [3]]

edits = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3)
names = st.text(st.characters(codec="utf-8", exclude_characters="\0./"), min_size=1, max_size=70)


def reader(data):
    return lambda at, size: data[at : at + size]


def changed(data, changes):
    """Padding is left alone, as it is most of these files."""
    places, data = [place for place, value in enumerate(data) if value], bytearray(data)
    for place, value in changes:
        data[places[place % len(places)]] = value
    return bytes(data)


def listed(data):
    found = tar.members(Window(reader(data), len(data), 1024))
    return [(name, span and reader(data)(*span)) for name, span in found]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("containers")
    for writer in (write_webdataset, write_parquet, write_mindrecord):
        writer(root, "train", *SAMPLES, files=1)
    write_parquet(root / "plain", "train", *SAMPLES, files=1, compression="none", use_dictionary=False)
    return root


@given(
    st.dictionaries(st.builds("{}/{}".format, names, names), st.binary(max_size=600), min_size=1, max_size=4),
    st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]),
    st.integers(0, 10**6),
)
def test_tars_are_listed_as_tarfile_wrote_them_and_any_cut_is_noticed(files, form, cut):
    files = {name: data for name, data in files.items() if form != tarfile.USTAR_FORMAT or len(name.encode()) <= 100}
    files["d" * 120 + "/last"] = b"last"
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=form) as written:
        for name, data in {"first": b"1", **files}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            written.addfile(member, io.BytesIO(data))
        for name, kind, target in (("hard", tarfile.LNKTYPE, "first"), ("a/soft", tarfile.SYMTYPE, "../first")):
            link = tarfile.TarInfo(name)
            link.type, link.linkname = kind, target
            written.addfile(link)
        end = written.offset
    expected = [("first", b"1"), *files.items(), ("hard", b"1"), ("a/soft", b"1")]
    assert listed(file.getvalue() * 2) == expected * 2
    with pytest.raises(FormatError):
        listed(file.getvalue()[: cut % (end + 1)])


@settings(max_examples=300)
@given(edits, st.booleans())
def test_fuzzed_webdataset(root, changes, mend_checksums):
    whole = (root / "train-0000.tar").read_bytes()
    data = bytearray(changed(whole, changes))
    for at in range(0, len(data), 512) if mend_checksums else ():
        if whole[at + 257 : at + 262] == b"ustar":
            data[at + 148 : at + 156] = b"%06o\0 " % (sum(data[at : at + 148]) + 256 + sum(data[at + 156 : at + 512]))
    try:
        contents = webdataset.scan(reader(bytes(data)), len(data), COLUMNS)
    except (FormatError, md.ConfigError):
        return
    assert all(start + size <= len(data) for start, size in contents.places.tolist())
    assert mend_checksums or contents.facts["samples"] == 4


@settings(max_examples=300)
@given(edits, st.sampled_from(["data", "plain/data"]))
def test_fuzzed_parquet(root, changes, folder):
    data = changed(next((root / folder).iterdir()).read_bytes(), changes)
    try:
        contents = parquet.scan(reader(data), len(data), COLUMNS)
        for number, (rows, *place) in enumerate(contents.places.tolist()):
            own = contents.footer, number, contents.facts["image"], parquet._Chunk(*place), "cache"
            group = parquet._RowGroup(rows, "", len(data), {}, None, "", *own, file=File("", len(data), ""))
            record = group.unpack(reader(data))
            assert [record(row).row for row in range(rows)] == list(range(rows))
    except (FormatError, md.ConfigError):
        pass


@given(st.lists(st.none() | st.binary(max_size=300), min_size=1, max_size=12), st.booleans(), st.integers(1, 500))
def test_plain_pages_give_what_pyarrow_wrote(values, nullable, page_size):
    nullable |= None in values
    table = pa.table([values], pa.schema([pa.field("image", pa.binary(), nullable)]))
    options = {"compression": "none", "use_dictionary": False, "data_page_size": page_size, "write_batch_size": 2}
    pq.write_table(table, file := io.BytesIO(), **options)
    read, chunk = reader(file.getvalue()), pq.read_metadata(file).row_group(0).column(0)
    spans = plain_values(read, chunk.data_page_offset, chunk.total_compressed_size, len(values), nullable)
    assert (spans and [read(*span) for span in spans]) == (None if None in values else values)


@settings(max_examples=200)
@given(edits, st.booleans())
def test_fuzzed_mindrecord(root, tmp_path, changes, in_index):
    data, index = (root / "train.mindrecord").read_bytes(), tmp_path / "index.db"
    shutil.copyfile(root / "train.mindrecord.db", index)
    if in_index:
        index.write_bytes(changed(index.read_bytes(), changes))
    else:
        data = changed(data, changes)
    try:
        contents = mindrecord.scan(reader(data), len(data), str(index), COLUMNS)
        record = mindrecord._Pages(4, "", len(data), {}, None, "", contents).unpack(reader(data))
        images = [bytes(record(row).image) for row in range(contents.facts["samples"])]
    except (FormatError, md.ConfigError):
        return
    assert not in_index or images == SAMPLES[1]
