# These figures are made up. Copy the file, and put in your own from `orchestrate report`.
description: Checks that let through two in five pieces of wrong work.
models:
  light: {pass_rate: 0.6, latency: 40, cost_usd: 0.04}
  standard: {pass_rate: 0.75, latency: 70, cost_usd: 0.2}
  heavy: {pass_rate: 0.85, latency: 120, cost_usd: 0.6}
correlation: 0.7
spread: 0.4
admits: 0.2
checker: {false_accept: 0.4, false_reject: 0.1, latency: 5, inconclusive: 0.1, size: 0.3}
