# These figures are made up. Copy the file, and put in your own from `orchestrate report`.
description: Three tiers of model, fair checks, and no trouble.
models:
  light: {pass_rate: 0.6, latency: 40, cost_usd: 0.04}
  standard: {pass_rate: 0.75, latency: 70, cost_usd: 0.2}
  heavy: {pass_rate: 0.85, latency: 120, cost_usd: 0.6}
correlation: 0.7
spread: 0.4
admits: 0.2
checker: {false_accept: 0.1, false_reject: 0.05, latency: 5, inconclusive: 0.03, size: 0.3}
