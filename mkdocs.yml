site_name: firstpose
site_description: Metric 6-DoF head pose from a webcam frame or a photo
strict: true
exclude_docs: "*.py"
hooks: [scripts/docs_hooks.py]
watch: [engine, models/README.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # or each page would fetch it from another site

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.checks/docs-source]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - installing.md
  - Guides:
      - guides/page.md
      - guides/games.md
      - guides/web.md
      - guides/studies.md
      - guides/robots.md
      - calibration.md
      - training.md
  - Reference:
      - conventions.md
      - library.md
      - api.md
      - cli.md
      - serving.md
      - protocol.md
      - deploying.md
  - Background:
      - performance.md
      - method.md
      - model-card.md
      - architecture.md
      - contributing.md
