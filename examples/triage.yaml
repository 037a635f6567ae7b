# Classify and branch. One word from a cheap model picks the branch, and the last task runs with whichever ran.
#
#   export ANTHROPIC_API_KEY=...
#   orchestrate run examples/triage.yaml --input message="The kettle came with a cracked lid."
backend: anthropic
budget_usd: 1
inputs:
  message:
tasks:
  kind:
    prompt: |
      Does this customer want a refund, or have a question? Reply with one word: refund or question.
      {{ inputs.message }}
    ladder: &ladder [haiku, sonnet]
    checks:
      # Without this, a reply that is neither word would skip both branches.
      - matches: (?i)^\W*(refund|question)\W*$
  refund:
    needs: kind
    when: "{{ needs.kind == 'refund' }}"
    prompt: "Say how to return the goods, and that the money follows in five days: {{ inputs.message }}"
    ladder: *ladder
  answer:
    needs: kind
    when: "{{ needs.kind == 'question' }}"
    prompt: "Answer the customer in three sentences: {{ inputs.message }}"
    ladder: *ladder
  letter:
    needs: [refund, answer]
    prompt: "Make a polite letter of this: {{ needs.refund or needs.answer }}"
    ladder: *ladder
