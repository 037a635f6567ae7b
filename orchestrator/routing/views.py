"""A ladder as plain data, for `--dry-run` and the MCP server's preview."""

from typing import Any

from orchestrator.core.routes import Ladder, Route
from orchestrator.core.steps import CHECK_FIRST

# A ladder repeats its last route up to the cap, and a cap can be any number.
_MOST_ROUTES = 20


def ladder_view(ladder: Ladder, check_first: bool = False) -> dict[str, Any]:
    attempts = 1 if ladder.disabled else ladder.max_escalations + 1
    routes = [(number, ladder.route(number)) for number in range(min(attempts, _MOST_ROUTES))]
    routes[:0] = [(0, CHECK_FIRST)] if check_first else []
    return {
        "agent": ladder.agent.name,
        "max_attempts": attempts,
        "routes": [{"attempt": number, **_route_view(route)} for number, route in routes],
        "fallbacks": [_route_view(route) for route in ladder.fallbacks],
        "escalation_disabled": ladder.disabled,
    }


def _route_view(route: Route) -> dict[str, Any]:
    return {name: getattr(route, name) for name in ("model", "effort", "rule", "tier", "backend")}
