"""Running the user's own commands when a run ends or pauses, a task asks a question, or a task is accepted."""
