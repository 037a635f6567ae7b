"""GSD's phases, plans and gates, turned into ordinary tasks."""
