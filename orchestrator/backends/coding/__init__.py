"""What the coding-agent back ends share. Each of them only says how to start its CLI and how to read its events."""
