# yaml-language-server: $schema=../../docs/workflow.schema.json
#
# Each message goes to the cheap model, and only those whose reply fails the schema go up. With ANTHROPIC_API_KEY set:
#
#     orchestrate run examples/extract/workflow.yaml --limit 2
#     orchestrate run examples/extract/workflow.yaml --out orders.csv
name: extract-orders
backend: anthropic
concurrency: 8
budget_usd: 1

inputs:
  messages: messages.csv

tasks:
  order:
    for_each: "{{ inputs.messages }}"
    ladder: [haiku, sonnet]
    max_tokens: 1000
    verdict: off
    prompt: |
      Extract the order from this message. Reply with only a JSON object that has
      "customer", "product", "quantity" (a whole number) and "urgent" (true or false).

      From: {{ item.sender }}
      {{ item.message }}
    checks:
      - schema: order.schema.json
