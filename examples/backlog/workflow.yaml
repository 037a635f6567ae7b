# yaml-language-server: $schema=../../docs/workflow.schema.json
#
# A pull request for each issue. Copy this folder to the root of your repository, and from there:
#
#     gh issue list --label agent --json number,title,body > issues.json
#     orchestrate run backlog/workflow.yaml --wait --hook accepted:backlog/pull_request.py
name: backlog
backend: claude
budget_usd: 20
concurrency: 3

tasks:
  fix:
    for_each: issues.json
    ladder: [haiku, sonnet, opus]
    workspace: worktree
    branch: "agent/issue-{{ item.number }}"
    prompt: |
      {{ item.title }}

      {{ item.body }}

      Resolve this issue, with a test that fails without your change.
    checks:
      - command: [pytest, -q]
