"""AUTO: asking a decision service about a task before it starts. The rules are in `routing.cases`."""
