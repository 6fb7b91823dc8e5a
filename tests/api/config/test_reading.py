import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.api.config.keys import KEYS


@pytest.fixture
def load(tmp_path):
    def load(content, **overrides):
        (tmp_path / "recipe.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return md.load_config(tmp_path / "recipe.yaml", **overrides)

    return load


def test_recipe_defaults(load):
    config = load("model: resnet\nlr: 4e-3\n", batch_size=3)
    expected = {
        "dataset": "imagenet",
        "color_jitter": 0.4,
        "drop_remainder": True,
        "cutmix_prob": 1,
        "seed": 42,
        "scale": [0.08, 1],
    }
    assert {key: config[key] for key in expected} == expected
    assert (config.model, config.lr, config.batch_size) == ("resnet", 0.004, 3)
    digits = load("dataset: MNIST")
    assert (digits.color_jitter, digits.hflip, digits.scale, digits.in_channels) == (None, 0, None, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_type_them(load, monkeypatch, tmp_path, encoding):
    monkeypatch.setenv("SETS", "/sets")
    typed = {
        "re_prob": ("1e-1", 0.1),
        "shuffle": ("no", False),
        "distribute": ("'True'", True),
        "auto_augment": ("None", None),
        "color_jitter": ("none", None),
        "scale": ("(0.2, 1.0)", [0.2, 1]),
        "ratio": ("['0.5', 2]", [0.5, 2]),
        "batch_size": ('"064"', 64),
        "num_samples": ("1e3", 1000),
        "data_dir": ("${SETS}/café", "/sets/café"),
        "cache_dir": ("~/cache", str(tmp_path / "home/cache")),
        "train_split": ("007", "007"),
        "class_map": ("[no, 01, none]", ["no", "01", "none"]),
    }
    config = load("".join(f"{key}: {text}  # note\r\n" for key, (text, _) in typed.items()).encode(encoding))
    assert {key: config[key] for key in typed} == {key: value for key, (_, value) in typed.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch_size: -1", "batch_size=-1 is not allowed: give a whole number"),
        ("batch_size: true", "batch_size=True"),
        ("interpolation: cubical", "interpolation='cubical'.*bilinear, bicubic"),
        ("auto_augment: randaug-q1", "auto_augment='randaug-q1'"),
        ("batchsize: 4", "Did you mean 'batch_size'"),
        ("mxiup: 0.2", "Did you mean 'mixup'"),
        ("root: /data", "Did you mean 'data_dir'"),
        ("data:\n  batch_size: 4", "indented under 'data'"),
        ("seed: 1\nlr: 1\nseed: 2", "'seed' comes twice, on lines 1 and 3"),
        ("data_dir: ${NOT_SET_ANYWHERE}/x", "NOT_SET_ANYWHERE"),
        ("val_fraction: 0.6\ntest_fraction: 0.4", "leave nothing"),
        ("batch_size:4", "space after the colon"),
        ("", "no keys"),
        ("dataset:\u00a0mnist\nseed: 1", "Line 1 has a no-break space"),
        ("a: [1\nb: 2", "line 2"),
        ("a: !!python/object/apply:os.getcwd []", "python/object"),
        ("a: &a [*a]", "alias holds itself"),
        pytest.param("a: " + "[" * 3000, "nested too deeply", id="deep"),
        pytest.param("# " + "x" * 2**20, "1 MiB", id="large"),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "aliases", id="bomb"
        ),
    ],
)
def test_errors_name_the_file_and_the_cause(load, text, message):
    with pytest.raises(md.ConfigError, match=rf"recipe\.yaml: .*{message}"):
        load(text)


def test_secrets_stay_out_of_messages(load):
    text = "data_dir: s3://me:hunter2@bucket/x\nstorage_options:\n  secret: hunter2"
    assert "hunter2" not in repr(load(text))
    with pytest.raises(md.ConfigError) as caught:
        load(text + ": oops")
    assert "hunter2" not in str(caught.value)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)


@settings(max_examples=400)
@given(
    st.dictionaries(
        st.sampled_from(sorted(KEYS)),
        scalars | st.lists(scalars, max_size=4) | st.dictionaries(scalars, scalars, max_size=1),
        min_size=1,
        max_size=2,
    )
)
def test_any_value_loads_or_names_its_key(load, values):
    try:
        assert KEYS.keys() <= load(yaml.safe_dump(values)).keys()
    except md.ConfigError as error:
        assert any(key in str(error) for key in values)


@settings(max_examples=300)
@given(st.text("ab1: \n-[]{}&*!<(),'\"?|#", max_size=25))
def test_any_text_loads_or_names_the_file(load, text):
    try:
        assert load(text).batch_size == 128
    except md.ConfigError as error:
        assert "recipe.yaml" in str(error)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("key", ["type", "speed", "sgd", "scaler", "means", "feed", "name", "backbone", "num_heads"])
def test_a_users_own_key_passes_through(load, key):
    assert load(f"{key}: 3")[key] == 3


@pytest.mark.parametrize("key", ["Seed", "sede", "h_flip", "mixp", "shufle", "cutmx", "num_clases", "drop_reminder"])
def test_a_slip_is_refused(load, key):
    with pytest.raises(md.ConfigError, match="Did you mean"):
        load(f"{key}: 3")


def test_a_near_miss_of_any_key_stops(load):
    for key in KEYS:
        with pytest.raises(md.ConfigError, match=f"Did you mean '{key}'"):
            load(f"{key.upper()}: 3")


@pytest.mark.parametrize(
    ("line", "meant"),
    {
        "split_group: patient": "split_groups",
        "groups: patient": "split_groups",
        "weights: balanced": "sample_weights",
        "blur_prob: 0.5": "aug_blur_prob",
        "tta: flip": "tta_views",
        "labels: train.csv": "label_file",
        "folds: 5": "cv_folds",
    }.items(),
)
def test_a_python_name_stops_where_its_value_fits(load, line, meant):
    with pytest.raises(md.ConfigError, match=f"Did you mean '{meant}'"):
        load(line)


def test_the_same_names_with_other_values_are_the_users(load):
    config = load("weights: r50.ckpt\ngroups: 32\ntta: true\nlabels: [cat, dog]")
    assert (config.weights, config.groups, config.tta, config.labels) == ("r50.ckpt", 32, True, ["cat", "dog"])
