import os
import re
import shlex
import subprocess
import sys

import pytest

import mindcv_data as md
from mindcv_data.api.config.keys import KEYS, TRANSFORM_KEYS
from support.data import PROJECT

PAGES = [*PROJECT.glob("*.md"), *sorted(PROJECT.glob("docs/*.md"))]


def script_of(page):
    """The page's `python` and `console` blocks as one program, in their order."""
    lines = []
    for language, block in re.findall(r"```(python|console)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            lines.append(block)
            continue
        for command in block.splitlines():
            words = shlex.split(command.removeprefix("$ mindcv-data"))
            lines += ["import mindcv_data.tools.cli", f"assert mindcv_data.tools.cli.main({words}) == 0"]
    return "\n".join(lines)


def links_of(page):
    """The file and the anchor of each link and picture that stays within the project."""
    return re.findall(r'(?:\]\(|<img src=")(?!http)([^)"#]*)#?([^)"]*)', page.read_text())


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    md.create_dataset("shapes", root)
    return root


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, shapes, tmp_path):
    """In a process of their own, since they set MindSpore's seed. A comment `# prints X` must come true."""
    (tmp_path / "cwd/data").symlink_to(shapes)
    (tmp_path / "cwd/configs").symlink_to(PROJECT / "configs")
    script = script_of(page)
    (tmp_path / "example.py").write_text(script)
    path = os.pathsep.join(filter(None, [str(PROJECT), os.environ.get("PYTHONPATH")]))
    run = subprocess.run(
        [sys.executable, tmp_path / "example.py"],
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stderr
    printed = iter(run.stdout.splitlines())
    for promised in re.findall(r"# prints (.+)", script):
        assert promised in printed, f"{promised!r} is not in its place in:\n{run.stdout}"


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in links_of(page):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.+)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def test_the_manual_links_to_nothing_outside_its_folder():
    """MkDocs publishes docs/ alone, and docs/readme_limits.py adds the README's limits."""
    for page in PROJECT.glob("docs/*.md"):
        assert {link for link in links_of(page) if link[0].startswith("..")} <= {("../README.md", "limits")}, page.name


def test_the_readmes_have_the_same_links_and_code():
    def links_and_code(page):
        links = [link for link in links_of(page) if link[0] and not link[0].startswith("README")]
        blocks = re.findall(r"```\w+\n(.*?)```", page.read_text(), re.DOTALL)
        return links, [re.sub(r" +#.*", "", block) for block in blocks]

    assert links_and_code(PROJECT / "README.md") == links_and_code(PROJECT / "README_CN.md")


def test_everything_public_is_documented():
    """The API page has the arguments from the docstrings, and tests/golden/test_signatures.py checks those."""
    for page, names in {"api": md.__all__, "yaml": KEYS, "transforms": TRANSFORM_KEYS.values()}.items():
        words = re.findall(r"\w+", (PROJECT / f"docs/{page}.md").read_text())
        assert set(names) - set(words) == set(), f"these are missing from docs/{page}.md"
