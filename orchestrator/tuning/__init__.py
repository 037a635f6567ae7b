"""What a ladder would have cost, which ladder is best, and what runs did cost."""
