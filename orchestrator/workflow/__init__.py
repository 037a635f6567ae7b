"""Loading, converting and validating workflows, with their templates and items."""
