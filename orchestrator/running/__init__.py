"""The parts of `Orchestrator`: preparing runs, keeping those in progress, and `ask` and `map`."""
