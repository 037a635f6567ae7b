"""Where a run's workflow came from, kept in the journal so that `resume` can load it again."""
