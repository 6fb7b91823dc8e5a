import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import mindcv_data as md
from mindcv_data.api.config.reader import read_yaml
from support.data import output_of, start_python

PADDING = "\n# " + "x" * 20_000  # makes a file long
LARGE = {  # the text, and the length of what it holds or the refusal
    "names": ("a:\n" + "".join(f"- n{n:07}\n" for n in range(95_000)), "95000"),
    "numbers": ("a: [" + "1234567," * 130_000 + "]", "130000"),
    "fractions": ("a: [" + "0.12345," * 130_000 + "]", "130000"),
    "keys": ("a:\n" + "".join(f"  key{n}: {n}\n" for n in range(20_000)), "20000"),
    "pairs": ("a:\n" + "- (100, 2.25)\n" * 74_000, "74000"),
    "commas": ("a: (" + "," * 1_000_000, "1000001"),
    "digits": ("a: [" + "1," * 500_000 + "]", "over 200,000 values"),
    "tuples": ("a:\n" + "- (b, c)\n" * 100_000, "Write them in [ ]"),
    "deep": ("a: " + "[" * 1_000_000, "nest"),
    "deep blocks": ("a:\n" + "- " * 500_000, "nested too deeply"),
    "aliases": ("b: &b x\na: [" + "*b," * 340_000 + "]", "over 200,000 values"),
}


@pytest.mark.slow
def test_a_large_file_is_read_or_refused_within_the_limits(tmp_path):
    """The limits are the process's own: 3 GB of address space, and 2 s of processor time a file."""
    code = """
    import resource, signal, sys
    from mindcv_data import ConfigError
    from mindcv_data.api.config.reader import read_yaml
    resource.setrlimit(resource.RLIMIT_AS, (3 * 10**9,) * 2)
    for path in sys.argv[1:]:
        signal.setitimer(signal.ITIMER_PROF, 2)
        try:
            print(len(read_yaml(path, ())["a"]), flush=True)
        except ConfigError as error:
            print(error, flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    """
    for name, (text, _) in LARGE.items():
        (tmp_path / name).write_text(text)
    lines = output_of(start_python(code, *(tmp_path / name for name in LARGE))).splitlines()
    for line, (_, expected) in zip(lines, LARGE.values(), strict=True):
        assert expected in line


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file.yaml").write_text(text, encoding)
    return read_yaml(str(tmp_path / "file.yaml"), ["split"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_long_file_means_what_a_short_one_does(tmp_path, encoding):
    text = (
        "a: [1e-1, 010, 1:30, None, no, '5', é]\r\nb: (01, -2.)\nc: (x, 1e1)\nsplit: 007\nd: &d {k: 1}\ne: {<<: *d}\nf:"
    )
    expected = {"a": [0.1, 10, "1:30", None, False, "5", "é"], "b": [1, -2.0], "c": ["x", 10.0], "split": "007"}
    expected |= {"d": {"k": 1}, "e": {"k": 1}, "f": None}
    assert repr(read(tmp_path, text + PADDING, encoding)) == repr(read(tmp_path, text, encoding)) == repr(expected)


@given(st.recursive(st.integers() | st.booleans() | st.text("ab :-#'\n"), st.lists, max_leaves=8), st.booleans())
def test_a_long_file_gives_back_what_was_dumped(tmp_path, value, flow):
    assert read(tmp_path, yaml.safe_dump({"a": value}, default_flow_style=flow) + PADDING) == {"a": value}


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: [1\nb: 2", "line 2"), ("a: 1\na: 2", "twice"), ("a: !!python/object/apply:os.getcwd []", "python/object")],
)
def test_a_long_file_has_the_same_errors(tmp_path, text, message):
    with pytest.raises(md.ConfigError, match=message):
        read(tmp_path, text + PADDING)
