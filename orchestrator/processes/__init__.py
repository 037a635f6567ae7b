"""Child processes and threads that do not outlive their run."""
