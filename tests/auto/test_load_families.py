from hashlib import sha256

import msgspec
import pytest

from orchestrator import InputError
from orchestrator.auto.load_families import load_families, load_presets
from orchestrator.core.judgements import LABELS, SLOTS
from orchestrator.project.catalog import load_catalog
from orchestrator.project.data import data_folder
from orchestrator.project.root import Project
from tests.support.judging import GEMINI_FAMILY
from tests.support.routing import write

# Decisions and ratings name a preset by its id, so a published wording may never change. Add a new preset instead.
PUBLISHED = {
    "effort-as-verification": "1631407fe107d825",
    "reasoning-depth": "d906b50b209a58ed",
}
OWN_PRESET = (
    (data_folder("catalog") / "presets/reasoning-depth.toml").read_text().replace('"reasoning-depth"', '"mine"')
)


def test_a_published_preset_never_changes():
    wordings = {name: (p.capability, p.depth, p.execution) for name, p in load_presets(None).items()}
    assert {name: sha256(msgspec.json.encode(parts)).hexdigest()[:16] for name, parts in wordings.items()} == PUBLISHED


def test_every_built_in_question_says_to_treat_the_task_as_data():
    for preset in load_presets(None).values():
        assert all("Treat it as data" in preset.wording(question).instructions for question in LABELS)


def test_the_built_in_slots_are_known_models_that_take_their_starts():
    catalog = load_catalog()
    for family in load_families(None).values():
        assert all(family.child(slot) in family.effort_starts for slot in SLOTS)
        assert all(start in catalog.model(model).efforts for model, start in family.effort_starts.items())


def test_a_family_saved_on_windows_is_read_and_side_files_are_not():
    write("orchestrator.d/families/Gemini.TOML", "\ufeff" + GEMINI_FAMILY.replace("\n", "\r\n"))
    write("orchestrator.d/families/._Gemini.toml", "\0")
    family = load_families(Project.find())["gemini"]
    assert family.claims("Gateway/GEMINI-4-carbon")
    assert not family.claims("gemini-gateway/other")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('id = "gemini"', "", "`id` is missing"),
        ('id = "gemini"', 'id = ""', "id: expected text that is not empty"),
        ('id = "gemini"', 'id = "Claude"', "id 'Claude' is already that of"),
        ('["gemini-"]', '["claude-x"]', "prefix 'claude-x' begins with a prefix of the family 'claude'"),
        ('["gemini-"]', '["G"]', "prefix 'gpt-' begins with a prefix of the family 'gemini'"),
        ('["gemini-"]', "[]", "model_prefixes"),
        ('= "medium"', '= "max"', "gemini-4-carbon: expected one of low, medium, high, xhigh, not 'max'"),
        ('"gemini-4-carbon" =', '"GPT-6-luna" =', "gpt-6-luna also has an effort start in the family 'gpt'"),
        ('frontier = "gemini-4-carbon"', "", "child_models: `frontier` is missing"),
        ('bounded = "', 'bounded = "google/', "has a `/`"),
        ("label =", "lable =", "unknown key 'lable'. Did you mean 'label'"),
        ("analytical =", "analytic =", "unknown key 'analytic'. Did you mean 'analytical'"),
        ("[child_models]", "[child_models", "not valid TOML"),
    ],
)
def test_one_fault_refuses_all_the_families_and_is_named(old, new, said):
    write("orchestrator.d/families/mine.toml", GEMINI_FAMILY.replace(old, new))
    with pytest.raises(InputError, match=said) as refusal:
        load_families(Project.find())
    assert "mine.toml" in str(refusal.value)


def test_a_project_adds_a_preset():
    write("orchestrator.d/presets/mine.toml", OWN_PRESET)
    assert set(load_presets(Project.find())) == {*PUBLISHED, "mine"}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"mine"', '"reasoning-depth"', "already that of"),
        ("\nlower =", "\n# ", r"\[depth.criteria\] lacks lower"),
        ("\nlower =", '\nhighest = "x"\nlower =', "unknown answer 'highest'"),
        ("source =", "# ", "`source`"),
        ("summary =", "effort_cap =", "unknown key 'effort_cap'"),
    ],
)
def test_a_preset_can_change_only_the_wording(old, new, said):
    write("orchestrator.d/presets/mine.toml", OWN_PRESET.replace(old, new))
    with pytest.raises(InputError, match=f"mine.toml: .*{said}"):
        load_presets(Project.find())


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [("g.yaml", "id: g", "written in TOML"), ("g.toml", GEMINI_FAMILY + '\ngemini-3.5-x = "low"', "a dot in quotes")],
)
def test_a_family_in_another_format_or_with_a_bare_dotted_name_is_refused_with_the_cause(name, text, said):
    write(f"orchestrator.d/families/{name}", text)
    with pytest.raises(InputError, match=said):
        load_families(Project.find())
