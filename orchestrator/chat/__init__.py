"""Conversations with the main agent, whose turns and sub-tasks run through the engine."""
