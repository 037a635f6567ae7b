# yaml-language-server: $schema=../docs/workflow.schema.json
#
# Plan, check, execute, verify. From the root of a git repository:
#
#     orchestrate run fix-issue.yaml --input issue="parse_date fails on 29 February"
name: fix-issue
backend: claude
budget_usd: 5

inputs:
  issue:                # no default, so --input must give it

config:
  dynamic_routing:
    enabled: true
    max_escalations: 2
    tier_models: {light: haiku, standard: sonnet, heavy: opus}

tasks:
  plan:
    agent: gsd-planner
    prompt: |
      Plan a fix for this issue, with a test that fails without it. Reply with the plan, and change no files.

      {{ inputs.issue }}
    checks:
      - agent: gsd-plan-checker

  fix:
    agent: gsd-executor
    needs: [plan]
    workspace: worktree
    prompt: |
      Carry out this plan:

      {{ needs.plan }}
    checks:
      # The tests come first: they cost nothing, and the verifier is only asked about work that passes them.
      - command: [pytest, -q]
      - agent: gsd-verifier
        prompt: "Confirm from the code and its tests that this issue is fixed: {{ inputs.issue }}"
