"""Runs as their events tell them, for every view and export."""
