import inspect
import re
import shlex

import pytest

import mindcv_data as md
from mindcv_data.api.config.keys import KEYS, TRANSFORM_KEYS
from mindcv_data.tools.cli import main
from support.data import PROJECT

PAGES = [*PROJECT.glob("*.md"), *sorted(PROJECT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    md.create_dataset("shapes", root)
    return root


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:python|console)")], ids=lambda page: page.stem
)
def test_examples_run(page, shapes, tmp_path):
    (tmp_path / "cwd/data").symlink_to(shapes)
    (tmp_path / "cwd/configs").symlink_to(PROJECT / "configs")
    exec("\n".join(blocks(page, "python")), {})
    for line in "".join(blocks(page, "console")).splitlines():
        assert main(shlex.split(line.removeprefix("$ mindcv-data"))) == 0


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists()
            if anchor:
                headings = re.findall(r"^#+ (.+)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_everything_public_is_documented():
    arguments = [
        name
        for function in (md.create_dataset, md.create_loader, md.pack_dataset)
        for name in inspect.signature(function).parameters
    ]
    for page, names in {"api": [*md.__all__, *arguments], "yaml": KEYS, "transforms": TRANSFORM_KEYS.values()}.items():
        words = re.findall(r"\w+", (PROJECT / f"docs/{page}.md").read_text())
        assert set(names) - set(words) == set(), f"these are missing from docs/{page}.md"
