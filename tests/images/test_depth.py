import io
import re

import cv2
import imagecodecs
import mindspore.dataset as ds
import numpy as np
import pytest
from PIL import Image

import mindcv_data as md
from mindcv_data.transforms.decode import Decode
from support.data import encode, picture, rows
from support.images import assert_refused, assert_shows, load, tiff

PHOTO = picture()
RAMP = np.linspace(0, 1, 2048).reshape(32, 64)
WRITERS = {
    "png": lambda values: cv2.imencode(".png", values[:, :, ::-1])[1].tobytes(),
    "pnm": lambda values: cv2.imencode(".pnm", values[:, :, ::-1])[1].tobytes(),
    "plain pnm": lambda values: cv2.imencode(".pnm", values[:, :, ::-1], [cv2.IMWRITE_PXM_BINARY, 0])[1].tobytes(),
    "tiff": lambda values: tiff(values.squeeze()),
    "jp2": lambda values: bytes(imagecodecs.jpeg2k_encode(values.squeeze(), 0)),
}


def ramp(high, dtype="u2", low=0):
    return tiff((low + RAMP * (high - low)).astype(dtype))


def loader(samples, value_range=None, **sampling):
    dataset = md.from_samples(samples, [0] * len(samples), **{"shuffle": False} | sampling)
    return md.create_loader(dataset, 1, transform=[Decode(value_range=value_range)])


def advice(samples, **sampling):
    with pytest.raises(md.ConfigError) as raised:
        loader(samples, **sampling)
    return re.search(r"probably value_range=\[(.*)\]", str(raised.value))[1]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("bands", [1, 3])
def test_twelve_bits_in_sixteen(kind, bands):
    photo = PHOTO[:, :, :bands]
    values = np.rint(photo / 255 * 4095).astype(np.uint16)
    data = WRITERS[kind](values)
    assert_shows(data, photo, value_range=(0, 4095))
    assert_shows(data, np.clip((values - 1000.0) / 2000, 0, 1) * 255, within=0.51, value_range=(1000, 3000))
    assert_shows(data, photo / 16, within=1)
    values[0, 0] = 65535  # a hot pixel
    assert advice([data, WRITERS[kind](values)]) == "0,4095"


@pytest.mark.parametrize(
    ("dtype", "low", "high", "expected"),
    [
        ("u2", 0, 200, "0,255"),
        ("u2", 0, 16000, "0,16383"),
        ("i4", 0, 255, "0,255"),
        ("i2", -1000, 3000, "-1000,3000"),
        ("u4", 0, 10**6, "0,1000000"),
        ("f4", 0, 250, "0,255"),
        ("f4", 0, 0.03125, "0,0.03125"),
    ],
)
def test_the_advised_range_gives_the_picture(dtype, low, high, expected):
    files = [ramp(high / 2, dtype, low), ramp(high, dtype, low)]
    assert advice(files) == expected
    black, white = map(float, expected.split(","))
    images = rows(loader(files, (black, white)))[1][0]
    assert np.abs(images[0, :, :, 0] - RAMP * (high - low) / (white - black) * 255).max() < 2


@pytest.mark.parametrize("other", [ramp(65535), ramp(1, "f4"), ramp(255, "u1"), PHOTO], ids=["u2", "f4", "u1", "array"])
def test_one_dark_frame_stops_nothing(other):
    assert rows(loader([ramp(4095), other, other]))[0][0].max() == 16


@pytest.mark.parametrize("dark_come_first", [True, False])
def test_a_set_stops_where_most_of_its_files_are_dark(dark_come_first, tmp_path):
    (tmp_path / "train/a").mkdir(parents=True)
    for number in range(30):
        (tmp_path / f"train/a/{number:02}_dark.tif").write_bytes(ramp(4095))
    for number in range(10):
        (tmp_path / f"train/a/{'z' if dark_come_first else '0'}0{number}.tif").write_bytes(ramp(65535))
    dataset = md.create_dataset(root=tmp_path)
    with pytest.raises(md.ConfigError, match=r"such as \S+_dark.tif, the values run from 0 to 4095") as raised:
        md.create_loader(dataset, 1, transform=[Decode()])
    assert re.findall(r"value_range=\[(.*?)\]", str(raised.value)) == ["0,65535"]  # 0,4095 would clip the others
    assert len(rows(md.create_loader(dataset, 1, transform=[Decode(value_range=(0, 65535))]))) == 40


@pytest.mark.parametrize("dark", [4, 10])
def test_dark_files_that_are_no_majority_stop_nothing(dark):
    assert len(rows(loader([ramp(4095)] * dark + [ramp(65535)] * 10))) == dark + 10


def test_black_frames_and_a_stated_depth_stop_nothing():
    assert rows(loader([ramp(0), ramp(0)]))[0][0].max() == 0
    assert rows(loader([b"P2 2 1 4095 0 257\n"]))[0][0].max() == 16


def test_deep_files_among_ordinary_ones_stop():
    assert advice([encode(PHOTO).tobytes(), ramp(4095)] * 3) == "0,4095"


def test_every_rank_reads_the_same_32_files():
    class Recording:
        def __init__(self):
            self.read = []

        def __len__(self):
            return 1000

        def __getitem__(self, index):
            self.read.append(index)
            return ramp(4095), 0

    seen = []
    for rank in range(2):
        dataset = md.from_samples(samples := Recording(), num_shards=2, shard_id=rank)
        samples.read.clear()
        with pytest.raises(md.ConfigError, match="32 of 32 images"):
            md.create_loader(dataset, 1)
        seen.append(set(samples.read))
    assert seen[0] == seen[1]
    assert len(seen[0]) == 32 and max(seen[0]) - min(seen[0]) > 500


def test_a_streamed_set_is_judged_by_one_shard(tmp_path, serve):
    dataset = md.from_samples([ramp(4095)] * 80, [0] * 80)
    md.pack_dataset(dataset, tmp_path / "remote/train", shard_size=20_000, value_range=(0, 4095))
    assert len(list(tmp_path.glob("remote/train/*.mds"))) > 15
    server = serve(tmp_path / "remote")
    streamed = md.create_dataset(root=server.url, cache_dir=tmp_path / "cache")
    with pytest.raises(md.ConfigError, match=r"value_range=\[0,4095\]"):
        md.create_loader(streamed, 1)
    assert set(re.findall(r"shard\.\d+", str(server.requests))) == {"shard.00000"}


@pytest.mark.parametrize("backend", ["fused", "native"])
def test_both_backends_and_the_statistics_stop(backend):
    dataset = md.from_samples([ramp(4095)] * 2, [0, 0])
    ops = md.create_transforms(backend=backend)
    with pytest.raises(md.ConfigError, match="value_range"):
        md.create_loader(dataset, 1, transform=ops, on_error="replace")
    with pytest.raises(md.ConfigError, match="value_range"):
        md.compute_mean_std(dataset, transform=ops)


class OpensWithPillow:
    def __init__(self, data, loads):
        self.data = data
        self.loads = loads

    def __len__(self):
        return 2

    def __getitem__(self, index):
        image = Image.open(io.BytesIO(self.data))
        return image.copy() if self.loads else image


@pytest.mark.parametrize(
    ("dtype", "bands", "loads"),
    [("u2", 1, False), ("u2", 3, False), ("u2", 1, True), (">u2", 1, True), ("i4", 1, True), ("f4", 1, True)],
)
def test_a_range_applies_to_a_tiff_that_the_user_opened(dtype, bands, loads):
    photo = PHOTO[:, :, :bands]
    samples = OpensWithPillow(tiff(np.rint(photo.squeeze() / 255 * 4095).astype(dtype)), loads)
    assert (rows(loader(samples, (0, 4095)))[0][0][0] == photo).all()
    assert advice(samples) == "0,4095"


def test_a_range_leaves_eight_bits_alone():
    assert_shows(encode(PHOTO, "PNG"), PHOTO, value_range=(0, 4095))


def test_no_range_is_guessed_from_one_files_values():
    assert_shows(ramp(1.01, "f4"), np.minimum(RAMP * 1.01, 1) * 255, within=0.51)
    assert_shows(ramp(1, "f4"), RAMP, within=0.51, value_range=(0, 255))
    for data in (ramp(255, "f4"), ramp(30000, "i2"), ramp(255, "i4"), ramp(10**6, "u4")):
        assert_refused(data, "value_range=")
    assert_refused(ramp(np.nan, "f4"), "NaN", value_range=(0, 1))


@pytest.mark.parametrize("value_range", [(1, 1), (9, 0), (0, float("inf")), (0,), "01", 4095])
def test_a_bad_range_is_not_the_files_fault(value_range):
    with pytest.raises(md.ConfigError, match="value_range is"):
        load(encode(PHOTO), value_range=value_range)


@pytest.mark.parametrize("way", ["map", "foreign"])
def test_data_that_cannot_be_sampled_is_judged_as_it_passes(way):
    def read(highs, **options):
        files = [(np.frombuffer(ramp(high), np.uint8), 0) for high in highs]
        dataset = ds.GeneratorDataset(files, ["image", "label"], shuffle=False)
        ops = md.create_transforms("", 8, **options)
        return rows(dataset.map(ops, "image") if way == "map" else md.create_loader(dataset, 1, transform=ops))

    with pytest.raises(RuntimeError, match=r"value_range=\[0,4095\]"):
        read(range(4000, 4040))
    assert len(read(range(4000, 4040), value_range=(0, 4095))) == 40
    assert len(read([4000, *range(60000, 60039)])) == 40
    with pytest.raises(RuntimeError, match="one range"):
        read([60000, *range(4000, 4039)])
