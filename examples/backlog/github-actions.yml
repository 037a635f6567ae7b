# The backlog, every night. Save this as .github/workflows/backlog.yml, and in the repository's settings add the secret
# ANTHROPIC_API_KEY, set the variable ORCHESTRATOR_URL to where you cloned Tier Orchestrator from, and allow GitHub
# Actions to create pull requests.
#
# Every night resumes the same run, whose journal is kept in the Actions cache. Do not commit the journal instead: one
# that comes with a repository is refused. Anyone who can open a pull request can read the cache, with its prompts,
# replies and rejected edits.
name: Backlog

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: write
  issues: read
  pull-requests: write

concurrency: backlog

jobs:
  backlog:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          # Otherwise the token is left in git's config, where an agent could read it.
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"

      - name: Install
        env:
          ORCHESTRATOR_URL: ${{ vars.ORCHESTRATOR_URL }}
        run: |
          git clone --depth 1 -- "${ORCHESTRATOR_URL:?set this variable in the settings of the repository}" "$RUNNER_TEMP/orchestrator"
          pip install "$RUNNER_TEMP/orchestrator" pytest
          npm install --global @anthropic-ai/claude-code

      - name: Restore the journal
        uses: actions/cache/restore@v4
        with:
          path: .orchestrator
          key: backlog-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: backlog-

      - name: Restore the attempts' commits
        run: |
          if [ -f .orchestrator/attempts.bundle ]; then
            git fetch --quiet .orchestrator/attempts.bundle 'refs/orchestrator/*:refs/orchestrator/*' ||
              echo "::warning::The branch was rewritten, so the edits of unfinished attempts are lost."
          fi

      - name: List the issues that have no branch yet
        id: issues
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          begun=$(git for-each-ref --format='%(refname:lstrip=-1)' 'refs/remotes/origin/agent/issue-*')
          gh issue list --label agent --json number,title,body |
            jq --arg begun "$begun" 'map(select("issue-\(.number)" | IN($begun | split("\n")[]) | not))' > issues.json
          echo "count=$(jq length issues.json)" >> "$GITHUB_OUTPUT"
        shell: bash

      - name: Work on them
        id: work
        # Less than the job's, so that the journal is saved whatever happens.
        timeout-minutes: 310
        if: ${{ steps.issues.outputs.count > 0 }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          # The hook gets this token. Agents and checks do not.
          GH_TOKEN: ${{ github.token }}
          NIGHTLY_USD: 20
        run: |
          options=(--wait --deadline 16200 --hook accepted:backlog/pull_request.py)
          # A run's budget counts all of its nights.
          budget=$(orchestrate runs --json | jq --argjson more "$NIGHTLY_USD" '.[0] // empty | .known_cost_usd + $more')
          if [ -n "$budget" ]; then
            orchestrate resume --budget "$budget" "${options[@]}"
          else
            orchestrate run backlog/workflow.yaml --budget "$NIGHTLY_USD" "${options[@]}"
          fi
        shell: bash

      - name: Pack the attempts' commits
        if: ${{ always() && steps.work.outcome != 'skipped' }}
        run: |
          # Without the run's `base` and `tip`, each night starts from that night's commit.
          refs=$(git for-each-ref --no-merged HEAD --format='%(refname)' 'refs/orchestrator/*/*/**')
          rm -f .orchestrator/attempts.bundle
          if [ -n "$refs" ]; then
            git bundle create --quiet .orchestrator/attempts.bundle ^HEAD --stdin <<< "$refs"
          fi

      - name: Save the journal
        if: ${{ always() && steps.work.outcome != 'skipped' }}
        uses: actions/cache/save@v4
        with:
          path: .orchestrator
          key: backlog-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Summarise
        if: ${{ !cancelled() && steps.issues.outputs.count > 0 }}
        run: orchestrate show --markdown >> "$GITHUB_STEP_SUMMARY"
