# These figures are made up. Copy the file, and put in your own from `orchestrate report`.
description: Tasks that the cheap models seldom get right, at prices closer together.
models:
  light: {pass_rate: 0.15, latency: 90, cost_usd: 0.2}
  standard: {pass_rate: 0.4, latency: 110, cost_usd: 0.4}
  heavy: {pass_rate: 0.7, latency: 120, cost_usd: 0.6}
correlation: 0.7
spread: 0.4
admits: 0.2
checker: {false_accept: 0.1, false_reject: 0.05, latency: 5, inconclusive: 0.03, size: 0.3}
