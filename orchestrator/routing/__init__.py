"""From a config, an agent and an attempt to a model, an effort and the rule that chose them. No I/O."""
