"""The one reading of events into tasks, attempts and spend, for every view and export."""
