"""`--dry-run`: everything that a run would call, and how often at most."""

from collections.abc import Iterator
from typing import Any

from orchestrator.cli.decisions import judged_line
from orchestrator.cli.format import counted, dollars, plain, print_json, warn
from orchestrator.cli.summary import rung
from orchestrator.core.steps import CHECK_FIRST


def print_dry_run(view: dict[str, Any], as_json: bool, mermaid: bool) -> None:
    for warning in view["warnings"]:
        warn(warning)
    if as_json:
        print_json(view)
    else:
        print(plain("\n".join(_mermaid(view) if mermaid else _lines(view))))


def _ladder(routes: list[dict[str, Any]]) -> str:
    return " → ".join(
        "checks only"
        if route["rule"] == CHECK_FIRST.rule
        else rung(route["model"], route["effort"]) + (f" on {route['backend']}" if route["backend"] else "")
        for route in routes
    )


def _size(task: dict[str, Any], grouping: str = "") -> str:
    if task["max_items"] is None:
        return ""
    return f"{'up to ' * (task['items'] is None)}{task['max_items']:{grouping}}"


def _lines(view: dict[str, Any]) -> Iterator[str]:
    for name, task in view["tasks"].items():
        needs = [need for need in task["needs"] if need != task["follows"]]
        facts = [
            (size := _size(task, ",")) and f"{size} items",
            task["follows"] and f"follows {task['follows']}",
            needs and f"needs {', '.join(needs)}",
            task["after"] and f"after {', '.join(task['after'])}",
            task["workspace"] == "worktree" and "in a worktree",
            task["pauses"] and "pauses for a person",
        ]
        who = "each item chooses its agent" if task["choices"] else task["agent"]
        yield f"{name} ({'; '.join([who, *(str(fact) for fact in facts if fact)])})"
        if task["listed_by"]:
            yield f"  items   from {', '.join(task['listed_by'])}, so how many is not known yet"
        if task["when"] is not None:
            yield f"  when    {task['when']}"
        if task["auto"]:
            yield f"  auto    {judged_line(task['auto'])}"
        for ladder in task["choices"] or [task]:
            rules = ", ".join(dict.fromkeys(route["rule"] for route in ladder["routes"]))
            agent = f"{ladder['agent']}: " if task["choices"] else ""
            yield f"  models  {agent}{_ladder(ladder['routes'])}  [{rules}]"
        if task["match_top"]:
            promise = f"{task['match_top'] * 100:.4g}% of the outputs as {task['routes'][-1]['model']} would answer"
            yield f"  match   {promise}; at worst every item is put to every rung: {counted(task['max_calls'], 'call')}"
        elif task["fallbacks"]:
            yield f"  on a limit  {_ladder(task['fallbacks'])}"
        if task["setup"]:
            yield f"  setup   {task['setup']}"
        if task["attach"]:
            yield f"  attach  {', '.join(task['attach'])}"
        if task["allow"]:
            yield f"  allow   {', '.join(task['allow'])}"
        for check in task["checks"]:
            what = f"agent {check['agent']}: {_ladder(check['routes'])}" if "agent" in check else check["check"]
            yield f"  check   {'$ ' * (check.get('kind') == 'command')}{what}"
        if task["workspace"] == "worktree" and any(check.get("kind") == "command" for check in task["checks"]):
            yield "          Commands are also run on the code as it was before the work, to compare the tests."
    yield ""
    yield from (f"Back end {name}: {description}" for name, description in view["backends"].items())
    budget = "no budget" if view["budget_usd"] is None else f"a budget of {dollars(view['budget_usd'])}"
    calls, at_once = counted(view["max_calls"], "call"), counted(view["concurrency"], "task")
    if any(task["listed_by"] or task["when"] is not None for task in view["tasks"].values()):
        yield "Only the run can tell what replies decide, so this counts every branch, and each list at its longest."
    yield f"At most {calls}, {at_once} at once, {budget}. Nothing was run."


def _mermaid(view: dict[str, Any]) -> Iterator[str]:
    def text(words: str) -> str:
        return "".join(c if c.isalnum() or c in " -_./→×" else f"#{ord(c)};" for c in words)

    ids = {name: f"t{number}" for number, name in enumerate(view["tasks"])}
    yield "flowchart TD"
    for name, task in view["tasks"].items():
        lines = [f"{name} × {size}" if (size := _size(task)) else name]
        lines += [f"when {task['when'].strip('{} ')}"] if task["when"] is not None else []
        lines += [f"{one['agent']} {_ladder(one['routes'])}" for one in task["choices"]] or [_ladder(task["routes"])]
        yield f'  {ids[name]}["{"<br>".join(map(text, lines))}"]'
        for need in task["needs"]:
            label = "|each item|" if need == task["follows"] else "|list|" if need in task["listed_by"] else ""
            yield f"  {ids[need]} -->{label} {ids[name]}"
        yield from (f"  {ids[earlier]} -.-> {ids[name]}" for earlier in task["after"])
