# Weekly, on each pull request, and on each push to main: the whole suite.
# Copy to .github/workflows/. Set SUITE below, and the repository variable CLEARGATE_GIT to
# the git address of cleargate with a commit: https://HOST/OWNER/cleargate.git@COMMIT
name: cleargate suite

on:
  schedule:
    - cron: "43 5 * * 1"
  # To save calls, add `paths` to both. List the suite, and all the code and prompts that it uses.
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  pull-requests: write  # for the comment

env:
  SUITE: evals  # your suite's folder, or a folder of suites
  EXTRAS: ""  # cleargate's extras that the suite needs, such as mcp,similar
  PROJECT_EXTRAS: ""  # your own project's, such as llm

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
          # The history has a pull request's base, and the code of the baseline's version.
          fetch-depth: 0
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
      - name: Run the suite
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
          # The base's baseline decides, so that a branch cannot judge itself.
          BASE_REF: ${{ github.event_name == 'pull_request' && 'HEAD^1' || '' }}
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
          cleargate run "$SUITE" ${BASE_REF:+--base-ref "$BASE_REF"} \
            --json cleargate-results/run.json \
            --junit cleargate-results/junit.xml \
            --markdown cleargate-results/summary.md \
            --html cleargate-results/report.html
      - name: Keep one comment up to date
        # The token of a pull request from a fork cannot write.
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          set -o pipefail
          export MARK="<!-- cleargate $SUITE -->"
          summary=cleargate-results/summary.md
          {
            echo "$MARK"
            if [ -f "$summary" ]; then
              awk '{ size += length($0) + 1 } size < 60000' "$summary"  # within GitHub's limit
            else
              echo "cleargate gave no verdict on the last commit. See the job's log."
            fi
          } > comment.md
          comments="repos/$GITHUB_REPOSITORY/issues"
          own='.[] | select(.user.type == "Bot" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "$comments/$NUMBER/comments" --jq "$own" | sed -n 1p)
          if [ -n "$id" ]; then
            gh api --silent -X PATCH "$comments/comments/$id" -F body=@comment.md
          else
            gh api --silent "$comments/$NUMBER/comments" -F body=@comment.md
          fi
      - name: Upload the results, whatever the verdict
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: cleargate-suite-${{ github.run_attempt }}
          path: cleargate-results/
