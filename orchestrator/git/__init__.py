"""Worktrees for attempts, and the run's branch of accepted work."""
