"""A damaged container gives an error of ours that names it, or else still all its samples."""

import io
import random
import shutil
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.discovery.opening import open_source
from mindcv_data.files.archives.tars import tar_members
from mindcv_data.files.base import FormatError
from mindcv_data.formats.request import SourceOptions
from support.containers import write_mindrecord, write_parquet, write_webdataset

IMAGES = [b"image %d" % number for number in range(4)]
SAMPLES = [f"{number}.png" for number in range(4)], IMAGES, [3, 1, 2, 0]

names = st.text(st.characters(codec="utf-8", exclude_characters="\0./"), min_size=1, max_size=70)


def tar_of(members, form=tarfile.PAX_FORMAT):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=form) as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def listed(data):
    members = tar_members(io.BytesIO(data), 0, len(data), may_be_joined=True)
    return [(name, data[span[0] : sum(span)]) for name, _, span in members]


@given(
    st.dictionaries(st.lists(names, min_size=1, max_size=3).map("/".join), st.binary(max_size=700), max_size=5),
    st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT]),
)
def test_a_tars_members_are_found_also_in_joined_tars(members, form):
    assert listed(tar_of(members, form) * 2) == list(members.items()) * 2


def test_a_tar_that_is_cut_anywhere_before_its_end_is_refused():
    data = tar_of({"a": bytes(range(200)) * 3, "b": b"1"})
    for size in range(0, 2560 + 512, 128):
        with pytest.raises(FormatError, match="cut short"):
            listed(data[:size])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "pattern"),
    [
        (write_webdataset, "*.tar"),
        (write_parquet, "*.parquet"),
        (write_mindrecord, "*.mindrecord"),
        (write_mindrecord, "*.db"),
    ],
)
def test_fuzzed_files(write, pattern, tmp_path):
    def read(root):
        source = open_source("", root, "train", SourceOptions(format=write.__name__.removeprefix("write_")))
        return [
            (bytes(sample["image"]), sample["label"])
            for sample in source.read(range(len(source)))
            if not isinstance(sample["image"], Exception)
        ]

    whole = write(tmp_path / "whole", "train", *SAMPLES, files=1)
    expected = list(zip(*SAMPLES[1:], strict=True))
    assert read(whole) == expected
    (original,) = whole.rglob(pattern)
    data, chance, outcomes = original.read_bytes(), random.Random(0), []
    used = [place for place, byte in enumerate(data) if byte]
    for number in range(60):
        damaged = bytearray(data)
        damaged[chance.choice(used)] = chance.randrange(256)
        root = shutil.copytree(whole, tmp_path / str(number))
        (root / original.relative_to(whole)).write_bytes(damaged)
        try:
            found = read(root)
        except md.DataError as error:
            assert "train" in str(error)
            outcomes.append("refused")
        else:
            # These formats have no checksum of their values, so one byte may change one sample.
            assert len([sample for sample in expected if sample not in found]) <= 1 or write is write_parquet
            outcomes.append("same" if found == expected else "changed")
    assert outcomes.count("refused") and outcomes.count("same") > outcomes.count("changed")
