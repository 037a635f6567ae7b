# A folder of invoices to a table, with a column for each field of the schema:
#
#   orchestrate run examples/invoices/workflow.yaml --out invoices.csv
#
# It needs ANTHROPIC_API_KEY. Put PDFs, images or text files in inbox/.
name: invoices
backend: anthropic
budget_usd: 1
tasks:
  read:
    for_each: inbox/*
    attach: "{{ item }}"
    prompt: Extract the fields of this invoice. The total includes tax.
    ladder: [haiku, sonnet]
    max_tokens: 2000
    checks:
      - schema:
          type: object
          properties:
            supplier: {type: string}
            number: {type: string}
            total: {type: number, minimum: 0}
            currency: {type: string, pattern: "^[A-Z]{3}$"}
          required: [supplier, number, total, currency]
          additionalProperties: false
