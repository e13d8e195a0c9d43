# The tools come from the `lint` extra, so that their versions are pinned in one place.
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
      - id: lint-imports
        name: import-linter
        entry: lint-imports
        language: system
        files: ^gfxlds/
        pass_filenames: false
      - id: pyright
        name: pyright
        entry: pyright
        language: system
        files: ^gfxlds/.*\.py$
