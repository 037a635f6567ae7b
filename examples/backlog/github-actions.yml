# The backlog, every night. Save this as .github/workflows/backlog.yml, and in the repository's settings add the secret
# ANTHROPIC_API_KEY, set the variable ORCHESTRATOR_URL to where you cloned Tier Orchestrator from, and allow GitHub
# Actions to create pull requests.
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
        if: ${{ steps.issues.outputs.count > 0 }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          # The hook gets this token. Agents and checks do not.
          GH_TOKEN: ${{ github.token }}
        run: orchestrate run backlog/workflow.yaml --wait --deadline 16200 --hook accepted:backlog/pull_request.py

      - name: Summarise
        if: ${{ !cancelled() && steps.issues.outputs.count > 0 }}
        run: orchestrate show --markdown >> "$GITHUB_STEP_SUMMARY"
