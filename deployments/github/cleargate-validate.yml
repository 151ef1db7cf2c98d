# On each commit: are the suite, its prompt and its baseline sound? No model is called.
# Copy to .github/workflows/. Set SUITE below, and the repository variable CLEARGATE_GIT to
# the git address of cleargate with a commit: https://HOST/OWNER/cleargate.git@COMMIT
name: cleargate validate

on:
  push:
  pull_request:

permissions:
  contents: read

env:
  SUITE: evals  # your suite's folder
  EXTRAS: ""  # cleargate's extras that the suite needs, such as mcp,similar
  PROJECT_EXTRAS: ""  # your own project's, such as llm

jobs:
  validate:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install the project and cleargate
        env:
          CLEARGATE_GIT: ${{ vars.CLEARGATE_GIT }}
        run: |
          : "${CLEARGATE_GIT:?set this repository variable to a git address}"
          wanted=("cleargate${EXTRAS:+[$EXTRAS]} @ git+$CLEARGATE_GIT")
          if [ -f requirements.txt ]; then wanted+=(-r requirements.txt); fi
          if [ -f setup.py ] || grep -qsE '^\[(project|build-system)\]' pyproject.toml; then
            wanted+=(-e ".${PROJECT_EXTRAS:+[$PROJECT_EXTRAS]}")
          fi
          pip install "${wanted[@]}"
      - name: Validate
        run: cleargate validate "$SUITE"
