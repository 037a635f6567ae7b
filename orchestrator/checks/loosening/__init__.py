"""Undoing what the work did to make a check's tools less strict, so that the check can be run without it.

Nothing here judges whether a change is looser or tighter. The check does, by passing or failing once it is undone.
"""

from orchestrator.checks.loosening.comments import without_suppressions
from orchestrator.checks.loosening.settings import earlier_settings

__all__ = ["earlier_settings", "without_suppressions"]
