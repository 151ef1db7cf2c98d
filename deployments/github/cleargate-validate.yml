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
      - name: Install cleargate
        env:
          CLEARGATE_GIT: ${{ vars.CLEARGATE_GIT }}
        run: pip install "cleargate @ git+${CLEARGATE_GIT:?set this repository variable to a git address}"
      - name: Validate
        run: cleargate validate "$SUITE"
