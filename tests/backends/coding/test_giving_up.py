"""Each real CLI passes on the request for a verdict, in a worktree or not."""

import pytest

from orchestrator import Orchestrator, Task
from tests.support.mock_api import in_turn


@pytest.mark.parametrize("keys", [{"protected": ["specs"]}, {"workspace": "shared"}], ids=["worktree", "shared"])
async def test_a_coding_agent_that_gives_up_is_escalated(desk, keys):
    desk.commit({"specs/a.txt": "a"})
    desk.api.handler = in_turn("I could not do it.\n\n**Verdict:** Inconclusive", "Done.")
    task = Task("fix", prompt="Mend it.", ladder=["haiku", "sonnet"], **keys)

    run = await Orchestrator(desk.cli.name, cwd=desk.repository, logger=False).run([task])

    assert [attempt.verdict for attempt in run.tasks["fix"].attempts] == ["INCONCLUSIVE", None]
    first = desk.api.requests[0].text
    assert first.count("VERDICT: <word>") == 1
    assert ("may add new files there: specs" in first) == ("protected" in keys)
