"""Code that runs inside a check's command, beside its test runner. It imports nothing else of ours."""
