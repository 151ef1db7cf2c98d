# Daily: the fixtures tagged smoke, to notice a provider's change within a day.
# Copy to .github/workflows/. Set SUITE below, and the repository variable CLEARGATE_GIT to
# the git address of cleargate with a commit: https://HOST/OWNER/cleargate.git@COMMIT
name: cleargate smoke

on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  SUITE: evals  # your suite's folder
  EXTRAS: ""  # cleargate's extras that the suite needs, such as mcp,similar
  PROJECT_EXTRAS: ""  # your own project's, such as llm

jobs:
  smoke:
    runs-on: ubuntu-latest
    timeout-minutes: 20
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
      - name: Run the smoke fixtures
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          OLLAMA_API_KEY: ${{ secrets.OLLAMA_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          AWS_BEARER_TOKEN_BEDROCK: ${{ secrets.AWS_BEARER_TOKEN_BEDROCK }}
          GOOGLE_OAUTH_ACCESS_TOKEN: ${{ secrets.GOOGLE_OAUTH_ACCESS_TOKEN }}
          OLLAMA_HOST: ${{ vars.OLLAMA_HOST }}
          ANTHROPIC_VERTEX_PROJECT_ID: ${{ vars.ANTHROPIC_VERTEX_PROJECT_ID }}
          CLOUD_ML_REGION: ${{ vars.CLOUD_ML_REGION }}
          SLACK_WEBHOOK_URL: ${{ secrets.SLACK_WEBHOOK_URL }}
          # With a shared store, `cleargate deploy` sees this run, and any block that it found.
          CLEARGATE_STORE: ${{ vars.CLEARGATE_STORE }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          AWS_ENDPOINT_URL: ${{ vars.AWS_ENDPOINT_URL }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: |
          # The log quotes the model, so the runner must not read commands from it.
          pause=$(openssl rand -hex 16)
          echo "::stop-commands::$pause"
          trap 'echo "::$pause::"' EXIT
          cleargate run "$SUITE" --tag smoke \
            --json cleargate-results/run.json \
            --junit cleargate-results/junit.xml \
            --markdown cleargate-results/summary.md \
            --html cleargate-results/report.html
      - name: Upload the results, whatever the verdict
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: cleargate-smoke-${{ github.run_attempt }}
          path: cleargate-results/
