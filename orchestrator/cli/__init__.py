"""The `orchestrate` command, a module for each subcommand."""
