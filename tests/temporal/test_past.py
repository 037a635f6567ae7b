import msgspec
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.core.budget import Spend
from orchestrator.core.events import RunStarted
from orchestrator.core.history import AttemptRecord, History
from orchestrator.core.tasks import Task
from orchestrator.temporal.messages import Past
from orchestrator.temporal.snapshot import past_of, state_of

NAMES = st.sampled_from(["a", "b", "each[0]", "each[1]"])
STATUSES = st.sampled_from(["succeeded", "exhausted", "failed", "skipped", "paused", "pending"])


@given(
    st.dictionaries(NAMES, st.tuples(STATUSES, st.text(), st.integers(0, 3))), st.sets(st.sampled_from(["a", "each"]))
)
def test_the_next_leg_gets_all_that_it_needs_of_each_task_and_no_output_that_it_does_not(tasks, needed):
    named = {
        name: History(status, [AttemptRecord(0, reply=reply)], digest=f"digest of {name}", retries=retries)
        for name, (status, reply, retries) in tasks.items()
    }
    past = past_of(RunStarted("", {}), Spend(1.5), named, named.values(), [Task("last", needs=list(needed))])

    state = state_of("run", msgspec.json.decode(msgspec.json.encode(past), type=Past))

    assert (state.histories.keys(), state.spend) == (named.keys(), Spend(1.5))
    for name, was in named.items():
        now = state.histories[name]
        assert now is state.by_digest[was.digest]
        assert (now.status, now.retries) == (was.status, was.retries)
        if not was.ended:
            assert now.attempts[0].reply == was.attempts[0].reply
        elif was.status == "succeeded":
            assert now.output == (was.output if name.partition("[")[0] in needed else "")
