site_name: mindcv_data
site_description: Fast, exactly reproducible image data loading for MindSpore

nav:
  - Home: index.md
  - Start: start.md
  - Guides:
      - tutorials.md
      - migration.md
      - your-data.md
      - annotations.md
      - mindyolo.md
      - distributed.md
      - streaming.md
      - experiments.md
  - Reference:
      - tables.md
      - targets.md
      - archives.md
      - containers.md
      - images.md
      - transforms.md
      - yaml.md
      - cli.md
      - mindspore.md
      - workers.md
      - api.md
      - performance.md
      - kernel.md
      - architecture.md
      - limits.md

hooks: [docs/readme_limits.py]

# `make docs` is strict, so each of these fails it.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# So that site/index.html also works without a server.
use_directory_urls: false

exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false # or the reader's browser asks Google for fonts
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works both there and here.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # reads the source, and never imports MindSpore
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            docstring_section_style: list
            extensions: [docs/hooks.py]
            filters: ["!^_"]
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
