# Plan, fan out and sum up. The planner's reply is the list of questions, and each answer is checked as soon as it is written.
#
#   export ANTHROPIC_API_KEY=...
#   orchestrate run examples/research.yaml --input topic="heat pumps in old houses"
backend: anthropic
budget_usd: 2
inputs:
  topic:
tasks:
  plan:
    prompt: |
      List up to six questions that a briefing on {{ inputs.topic }} must answer.
      Reply with a JSON list of objects that have "question" and "why".
    ladder: &ladder [haiku, sonnet]
  answer:
    needs: plan
    for_each: "{{ needs.plan | fromjson }}"
    max_items: 6
    prompt: |
      Answer in one paragraph: {{ item.question }}
      It matters because: {{ item.why }}
    ladder: *ladder
  doubts:
    follows: answer
    prompt: |
      Name the claim in this answer that most needs a source.
      Question: {{ item.question }}
      Answer: {{ needs.answer }}
    ladder: *ladder
  briefing:
    needs: [answer, doubts]
    prompt: |
      Write a one-page briefing on {{ inputs.topic }} from these notes. End it with a heading "To check".
      {% for row in needs.answer %}
      {{ row.item.question }}
      {{ row.output }}
      To check: {{ needs.doubts[loop.index0].output }}
      {% endfor %}
    ladder: *ladder
    checks:
      - matches: To check
