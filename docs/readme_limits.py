"""A hook of MkDocs, which publishes docs/ alone. It makes a page of the README's limits, and leads links there."""

from pathlib import Path

from mkdocs.structure.files import File

PAGE = "limits.md"


def on_files(files, config):
    readme = Path(config.config_file_path).with_name("README.md").read_text("utf-8")
    section = readme.partition("\n## Limits\n")[2].partition("\n## ")[0]
    files.append(File.generated(config, PAGE, content="# Limits\n" + section.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("../README.md#limits", PAGE)
