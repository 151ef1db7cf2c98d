# Weekly, and when a prompt, the model or anything else in the suite changes: the whole suite.
# Copy to .github/workflows/. Set SUITE below, and the repository variable CLEARGATE_GIT to
# the git address of cleargate with a commit: https://HOST/OWNER/cleargate.git@COMMIT
name: cleargate suite

on:
  schedule:
    - cron: "43 5 * * 1"
  # Name your suite's folder in both lists, and the code or prompts that it uses from elsewhere.
  pull_request:
    paths: ["evals/**"]
  push:
    branches: [main]
    paths: ["evals/**"]
  workflow_dispatch:

permissions:
  contents: read

env:
  SUITE: evals  # your suite's folder

# A newer commit to a pull request stops the calls for the older one.
concurrency:
  group: cleargate-suite-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  suite:
    runs-on: ubuntu-latest
    timeout-minutes: 60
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
      - name: Run the suite
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
        run: |
          # The log quotes the model, so the runner must not read commands from it.
          pause=$(openssl rand -hex 16)
          echo "::stop-commands::$pause"
          trap 'echo "::$pause::"' EXIT
          cleargate run "$SUITE" \
            --json cleargate-results/run.json \
            --junit cleargate-results/junit.xml \
            --markdown cleargate-results/summary.md \
            --html cleargate-results/report.html
      - name: Upload the results, whatever the verdict
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: cleargate-suite-${{ github.run_attempt }}
          path: cleargate-results/
