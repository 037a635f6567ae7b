"""The summary for a pull request, read back with a CommonMark parser."""

import asyncio
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from orchestrator import Orchestrator, Reply, Task
from orchestrator.core.evidence import Evidence, Group
from orchestrator.results.markdown import MAX_LENGTH, run_markdown, task_markdown
from tests.support.sizes import scaled

PIECES = (
    *(
        "`",
        "``",
        "```",
        "`" * 300,
        "~~~",
        "\n",
        "\r",
        "\n\n",
        " ",
        "    ",
        "\\",
        "|",
        "*",
        "# ",
        "> ",
        "\x1b[2J",
        "\u202e",
    ),
    *("<img src=x>", "</code>", "<!--", "[a](http://evil.example)", "![a](b)", "@octocat", "_@org/team", "&#64;a"),
    *("Fixes #12", "closes GH-3", "resolves a/b#4", "fix https://github.com/a/b/issues/5"),
)
hostile = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map(lambda pieces: "EVIL".join(["", *pieces]))


def ran(size=1):
    def backend(call):
        return Reply("VERDICT: FLAG" if call.model == "small" else "Mended.", cost_usd=0.5)

    task = Task("fix", prompt="Go", ladder=["small", "large"], checks=[{"matches": "Mend"}], for_each=range(size))
    return asyncio.run(Orchestrator(backend, {}, logger=False).run(task))


def test_no_text_of_an_agents_becomes_markup_a_mention_or_a_reference():
    run = ran()
    [done] = run.tasks.values()

    @settings(max_examples=scaled(60))
    @given(hostile)
    @example("`EVIL`")
    def holds(text):
        last, named = done.attempts[-1], Group(1, (text,))
        attempt = replace(last, model=text, reason=text, checks=[replace(last.checks[0], check=text)])
        keys = {"output": text, "branch": text, "commit": "abc", "files": {text: "added"}, "attempts": [attempt]}
        result = replace(done, name=text, evidence=Evidence(fixed=named, flaky=named, note=text), **keys)
        others = (
            replace(result, verified=False, unverified=text),
            replace(result, verified=False, status="paused", question=text),
        )
        summary = run_markdown(replace(run, reason=text, tasks=dict(zip("abc", (result, *others), strict=True))))

        page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(summary)
        outside = re.sub(r"<code[^>]*>.*?</code>", "", page, flags=re.DOTALL)
        assert "EVIL" not in outside
        assert set(re.findall(r"<(\w+|!)", outside)) <= {"h2", "h3", "h4", "p", "ul", "li", "strong", "pre"}
        assert outside.count("Attempts</h4>") == 3
        assert not re.search(r"(?<![a-zA-Z0-9])@\w|#\d|GH-\d|/issues/\d|`{80}|[\x1b\u202e\r]", summary)

    holds()


def test_a_task_gives_its_outcome_evidence_attempts_and_cost():
    run = ran()
    summary = task_markdown(run.run, run.tasks["fix[0]"])
    assert summary.startswith("**Succeeded, and verified.**")
    for pattern in (
        r"`small`, cost \$0.5000, \d+ s, rejected",
        r"`large`, .* accepted",
        r"Cost: \$1.00, for 2 calls",
        "Mended",
    ):
        assert re.search(pattern, summary)


def test_a_large_run_fits_a_pull_request_and_lists_its_trouble_first():
    run = ran(200)
    files = {f"{n}{'long' * 100}": "added" for n in range(100)}
    tasks = {name: replace(one, files=files) for name, one in run.tasks.items()}
    tasks["fix[199]"] = replace(tasks["fix[199]"], status="failed", verified=False, reason="out of cheese")

    summary = run_markdown(replace(run, tasks=tasks))
    assert summary.index("out of cheese") < summary.index("fix[0]") < summary.index("and 150 more")
    few = run_markdown(replace(run, tasks=dict(list(tasks.items())[:10])))
    assert max(len(summary), len(few)) <= MAX_LENGTH
    assert few.endswith("`orchestrate show` has it.\n")
