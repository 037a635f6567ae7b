import pytest

from orchestrator import InputError
from orchestrator.auto.load import load_auto, set_auto
from orchestrator.project.root import Project
from tests.support.routing import write


def loaded(text):
    write("orchestrator.toml", f"[auto]\n{text}")
    return load_auto(Project.find())


def custom(endpoint):
    return loaded(f'service = "custom"\nmodel = "m"\nendpoint = \'{endpoint}\'')


def test_the_defaults():
    auto = load_auto(None)
    assert (auto.settings.mode, auto.settings.timeout, auto.settings.effort_cap) == ("manual", 8, "xhigh")
    assert (auto.service.key, auto.preset.id) == ("OPENROUTER_API_KEY", "reasoning-depth")


def test_words_are_read_in_any_case():
    settings = loaded('mode = "AUTO"\nservice = "TypeSafe"\neffort_cap = "High"\ntimeout = "3"').settings
    assert (settings.mode, settings.service, settings.effort_cap, settings.timeout) == ("auto", "typesafe", "high", 3)


@pytest.mark.parametrize(
    "endpoint", ["https://a.example/v1/x", "http://localhost:8080/x", "http://127.0.0.1/x", "http://[::1]:1/x"]
)
def test_a_custom_endpoint_is_https_or_loopback_and_gets_only_the_custom_key(endpoint):
    service = custom(endpoint).service
    assert (service.endpoint, service.key) == (endpoint, "AUTO_DECISION_CUSTOM_API_KEY")


@pytest.mark.parametrize(
    ("endpoint", "said"),
    [
        ("http://a.example/x", "must use https"),
        ("http://localhost.a.example/x", "must use https"),
        ("https://me:hunter2@a.example/x", "no user name"),
        ("https://a.example/x?key=hunter2", "query"),
        ("https://a.example/x#hunter2", "fragment"),
        ("http://localhost\\.a.example/x", "full URL"),
        ("https://a.example:port/x", "full URL"),
        ("a.example/x", "full URL"),
        ("ftp://a.example/x", "full URL"),
    ],
)
def test_any_other_endpoint_is_refused_without_being_repeated(endpoint, said):
    with pytest.raises(InputError, match=said) as refusal:
        custom(endpoint)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('endpoint = "https://a.example/x"', "OPENROUTER_API_KEY goes only to https://openrouter.ai"),
        ('service = "custom"\napi_key_env = "ANTHROPIC_API_KEY"', "unknown key 'api_key_env'"),
        ('service = "custom"', "needs both `endpoint` and `model`"),
        ('service = "openruter"', "Did you mean 'openrouter'"),
        ('preset = "reasoning"', "Did you mean 'reasoning-depth'"),
        ("mode = true", "mode: expected one of manual, auto, not True"),
        ("timeout = 0", "timeout"),
        ("timeout = nan", "timeout"),
        ('allow = "opus, sonnet"', "allow: a list needs brackets"),
        ('slot_starts.claud.bounded = "frontier"', "no family 'claud'"),
        (
            'slot_starts.claude.bounded = "top"',
            "claude.bounded: expected one of bounded, analytical, frontier, not 'top'",
        ),
    ],
)
def test_a_fault_names_the_file_and_the_key(text, said):
    with pytest.raises(InputError, match=rf"orchestrator.toml: \[auto\]: .*{said}"):
        loaded(text)


def test_writing_keeps_comments_and_other_tables():
    text = '# Ours.\n[auto]\nmode = "manual"  # for now\ntimeout = 3\n\n[tiers]\n# Cheap.\ndefault = "light"\n'
    path = write("orchestrator.toml", text)
    set_auto(Project.find(), {"mode": "auto", "timeout": None})
    assert path.read_text() == text.replace("manual", "auto").replace("timeout = 3\n", "")


@pytest.mark.parametrize(
    "text", ["", 'auto = { mode = "auto" }', 'auto.mode = "auto"', "[auto]\n[tiers]\n[auto.slot_starts.gpt]\n"]
)
def test_nested_keys_are_written_however_the_table_is_spelt(text):
    write("orchestrator.toml", text)
    written = set_auto(Project.find(), {"slot_starts": {"claude": {"bounded": "analytical"}}, "timeout": 2})
    assert written.settings.slot_starts["claude"] == {"bounded": "analytical"}
    assert load_auto(Project.find()) == written


def test_a_refused_change_writes_nothing():
    project = Project.find()
    with pytest.raises(InputError, match="goes only to"):
        set_auto(project, {"mode": "auto", "endpoint": "https://a.example/x"})
    assert not project.settings_path.exists()


def test_leaving_a_custom_service_drops_its_endpoint_and_model():
    custom("https://a.example/x")
    assert set_auto(Project.find(), {"service": "typesafe"}).service.model == "jev-1.13.0"


def test_a_main_model_in_no_family_writes_manual_and_going_back_leaves_it_so():
    project = Project.find()
    modes = [{"mode": "auto"}, {"main_model": "stranger"}]
    assert [set_auto(project, change).settings.mode for change in modes] == ["auto", "manual"]
    with pytest.raises(InputError, match="'stranger' is in no family"):
        set_auto(project, {"mode": "auto"})
    assert set_auto(project, {"main_model": "opus"}).settings.mode == "manual"
