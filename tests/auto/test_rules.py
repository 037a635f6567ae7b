from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from orchestrator import Task
from orchestrator.auto.load import load_auto
from orchestrator.auto.rules import Case
from orchestrator.project.catalog import load_catalog
from orchestrator.routing.efforts import EFFORTS
from tests.support.routing import dynamic, router

CATALOG, AUTO = load_catalog(), load_auto(None, {"mode": "auto"})
MODELS = st.sampled_from([model for model in CATALOG.models if AUTO.family(model)])


@given(MODELS, st.sampled_from(["", "gate/", "a/b/"]), st.sampled_from(EFFORTS), st.lists(MODELS, max_size=12))
def test_every_judged_route_keeps_the_prefix_the_provider_the_cap_and_the_allow_list(main, prefix, cap, allow):
    auto = replace(AUTO, settings=replace(AUTO.settings, main_model=prefix + main, effort_cap=cap, allow=tuple(allow)))
    routed, task = router(dynamic(max_escalations=6), effort_cap=cap, auto=auto), Task("t")
    case = routed.case(task)
    assert isinstance(case, Case)
    for judgement in case.outcomes():
        assert judgement.rungs or judgement.reason
        for route in routed.ladder(task, judgement).routes if judgement.rungs else ():
            bare = route.model.rpartition("/")[2]
            assert route.model == prefix + bare
            assert CATALOG.provider(bare) == CATALOG.provider(main)
            assert not allow or bare in allow
            assert route.effort in (None, *EFFORTS[: EFFORTS.index(cap) + 1])
            assert route.effort in (None, *CATALOG.model(bare).efforts)
            assert route.effort != "max"
