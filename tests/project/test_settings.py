import pytest

from orchestrator import InputError
from orchestrator.project.catalog import load_catalog
from orchestrator.project.root import Project
from orchestrator.project.settings import Price
from tests.support.routing import write


def settings(text):
    write("orchestrator.toml", text)
    return Project.find().settings


def test_back_ends_and_prices_are_read_from_a_file_saved_on_windows():
    found = settings('\ufeff[backends.local]\r\ntype = "openai"\r\n[prices."m-1.5"]\r\ninput = 1\r\noutput = 2.5\r\n')
    assert found.backends["local"].type == "openai"
    assert found.prices == {"m-1.5": Price(1.0, 2.5)}


def test_a_restated_model_keeps_the_rest_of_what_the_catalog_knows():
    model = load_catalog(settings('[models.claude-opus-5-6]\ndefault_effort = "low"')).model("opus")
    assert (model.provider, model.default_effort) == ("anthropic", "low")
    assert load_catalog().model("opus").default_effort == "medium"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[backends\n", "line 1, column 10"),
        ("[backend.x]", "Did you mean 'backends'"),
        ('[backends.x]\ntype = "openai"\nbaseurl = "u"', "backends.x: .*'base_url'"),
        ("[prices.gpt-6.2-sol]\ninput = 1", "in quotes"),
        ("[prices.m]\ninput = 1", "`input` and `output`"),
        ("[prices.m]\nper_call = 1\noutput = 1", "`per_call` alone"),
        ("[prices.m]\nper_call = nan", "per_call"),
        ('[models.m]\nefforts = ["hihg"]', r"models.m.efforts\[0\]: .*'hihg'. Did you mean 'high'"),
        ("prices = 3", "prices"),
        pytest.param("a = " + "9" * 5000, "not valid TOML", id="long-number"),
    ],
)
def test_a_fault_names_the_file_and_the_place(text, said):
    with pytest.raises(InputError, match=rf"orchestrator\.toml.*{said}"):
        settings(text)


def test_every_id_that_a_runtime_gives_is_a_known_model_of_the_aliass_tier():
    catalog = load_catalog()
    for runtime in catalog.runtimes.values():
        assert {tier: catalog.model(runtime.aliases[a].model).tier for tier, a in catalog.tiers.items()} == {
            tier: tier for tier in catalog.tiers
        }
