site_name: babn-jax
strict: true
use_directory_urls: false  # so that the built site also works from a folder
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [style.css]
hooks: [docs/reference/generate.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - How to:
      - pictures.md
      - files.md
      - bound.md
      - review.md
      - export.md
      - maps.md
      - training.md
      - evaluation.md
      - ensembles.md
      - regression.md
      - active-learning.md
      - own-backbone.md
      - extending.md
  - Background:
      - method.md
      - results.md
      - speed.md
      - layout.md
  - Reference:
      - reference/commands.md
      - reference/config.md
      - reference/python.md
