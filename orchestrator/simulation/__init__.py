"""What a workflow would do under a scenario: the real engine on virtual time, with no model and no program."""
