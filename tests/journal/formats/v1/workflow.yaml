backend: {type: command, argv: [sh, agent.sh], reply: json}
concurrency: 1
budget_usd: 5
inputs: {topic: journals}
agents:
  critic: {prompt: Be strict., tier: light}
tasks:
  draft:
    prompt: Write about {{ inputs.topic }}.
    checks: [{matches: sonnet}, {agent: critic}]
  limited: {prompt: Try again., checks: [{command: [grep, haiku]}]}
  each: {for_each: [{name: a}, {name: a}, {name: é}], prompt: "Greet {{ item.name }}."}
  never: {prompt: Fail., ladder: [haiku, {model: sonnet, effort: high}], checks: [{schema: {type: object}}]}
  broken: {prompt: Crash.}
  skipped: {needs: broken}
  gated: {approval: true}
  ask: {needs: [draft, gated], prompt: Ask.}
  last: {needs: [ask, each], prompt: "Sum up {{ needs.each }}."}
