# These use the tools of the activated environment, so that they agree with scripts/check.py and CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types: [python]
      - id: source
        name: types and imports
        entry: python scripts/check.py types imports
        language: system
        types: [python]
        pass_filenames: false
      - id: js
        name: JavaScript lint
        entry: python scripts/check.py js
        language: system
        types_or: [javascript, ts, css]
        pass_filenames: false
