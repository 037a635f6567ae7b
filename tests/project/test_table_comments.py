import tomllib
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.auto.load import set_auto
from orchestrator.project.gsd_config import set_config_values
from orchestrator.project.root import Project
from orchestrator.project.table_comments import TableComments
from tests.support.sizes import scaled

TABLES = ("[auto]\ntimeout = 3 # seconds\n", "[prices.own] # ours\nper_call = 1\n", "  [tiers]\n")
ABOVE = st.sampled_from(["", "\n", "# One\n", "\n# One\n# Two\n", "\n# --- Banner ---\n\n# One\n"])


@settings(max_examples=scaled(40))
@given(st.permutations(TABLES), st.tuples(ABOVE, ABOVE, ABOVE), st.sampled_from(["\n", "\r\n"]))
def test_a_new_key_joins_its_table_and_nothing_else_moves(tables, above, end):
    text = "".join(comment + table for comment, table in zip(above, tables, strict=True))
    Path("orchestrator.toml").write_bytes(text.replace("\n", end).encode())

    set_auto(Project("."), {"effort_cap": "high"})

    expected = text.replace("# seconds\n", '# seconds\neffort_cap = "high"\n')
    assert Path("orchestrator.toml").read_bytes() == expected.replace("\n", end).encode()


def test_what_only_looks_like_a_table_comes_back_unchanged():
    text = 'a = """\n# text\n[b]\n"""\nc = [\n  # first\n  [1, 2],\n]\n'
    comments = TableComments(text)
    assert tomllib.loads(comments.tied)["c"] == [[1, 2]]
    assert comments.restore(comments.tied) == text


def test_the_config_keeps_its_line_ends():
    Path(".planning").mkdir()
    Path(".planning/config.json").write_bytes(b'{\r\n  "own": 1\r\n}\r\n')
    set_config_values(Project("."), {"dynamic_routing.enabled": True})
    saved = Path(".planning/config.json").read_bytes()
    assert saved.count(b"\r\n") == saved.count(b"\n") == 6
