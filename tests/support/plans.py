"""Made-up GSD plans."""

PHASE = ".planning/phases/03-billing"


def plan(*commands, tasks="", **keys):
    """A plan with these `<automated>` commands, further tasks and front matter."""
    front = "".join(f"{key}: {value}\n" for key, value in {"phase": "03-billing", **keys}.items())
    verify = "".join(f"<automated>{command}</automated>\n" for command in commands)
    return f"""---
{front}---

<objective>Bill customers & keep {{{{ totals }}}} < limits</objective>

<tasks>
<task type="auto">
  <name>Do it</name>
  <verify>{verify}</verify>
</task>
{tasks}</tasks>
"""


def checkpoint(kind="human-verify", gate="blocking"):
    return (
        f'<task type="checkpoint:{kind}" gate="{gate}">\n<how-to-verify>Look at the invoice</how-to-verify>\n</task>\n'
    )


def phase(plans, folder=PHASE):
    """Files for `write`, from plans by id."""
    return {f"{folder}/{name}-PLAN.md": text for name, text in plans.items()}
