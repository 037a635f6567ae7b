"""The examples of hooks, against a server on loopback, a stand-in for `gh` and a bare repository."""

import json
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import yaml

from tests.support.programs import REPOSITORY, environment, lacking, orchestrate, tool
from tests.support.repositories import files_at, git, repository, write
from tests.support.scripted_agent import ScriptedAgent
from tests.support.sizes import slow

EXAMPLES = REPOSITORY / "examples"
JOB = EXAMPLES / "backlog/github-actions.yml"

ISSUES = [
    {"number": 7, "title": "--help $(touch ran) is wrong", "body": "total() should be 3"},
    {"number": 8, "title": "Add a note", "body": "Only prose"},
    {"number": 9, "title": "Nobody can do this", "body": "Impossible"},
    {"number": 70, "title": "Was done last night", "body": "Only prose"},
]
FILES = {"shop.py": "def total(): return 1\n", "test_kept.py": "def test_kept(): pass\n", ".gitignore": "__pycache__\n"}
AGENT = """
grep -q 'should be 3' "$call" && echo 'def total(): return 3' > shop.py &&
    printf 'import shop\\ndef test_total(): assert shop.total() == 3\\n' > test_total.py
grep -q 'Only prose' "$call" && echo Note > NOTE.md
grep -q Impossible "$call" && echo 'raise SystemError' > test_kept.py
echo "It fixes #1, @octocat. Token: ${GH_TOKEN:-none}"
"""
GH = """#!{python}
import argparse, json, sys
from pathlib import Path

opened = Path({folder!r}, "opened.json")
requests = json.loads(opened.read_text()) if opened.exists() else []
parser = argparse.ArgumentParser(allow_abbrev=False)
for option in ("--head", "--title", "--body-file", "--json", "--label"):
    parser.add_argument(option)
parser.add_argument("--draft", action="store_true")
given, command = parser.parse_args(sys.argv[3:]), sys.argv[1:3]
if command == ["issue", "list"]:
    print({issues!r})
elif command == ["pr", "list"]:
    print(json.dumps([{{"number": 1}} for one in requests if one["head"] == given.head]))
elif command == ["pr", "create"]:
    opened.write_text(json.dumps([*requests, vars(given) | {{"body": sys.stdin.read()}}]))
else:
    assert command == ["auth", "setup-git"]
"""


def test_the_notification_says_what_is_asked_and_what_to_type():
    posts = []

    class Topic(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append((self.headers["Priority"], self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(200)
            self.end_headers()

    agent = ScriptedAgent(Path("agent").absolute(), "printf 'Blå or red?\\nVERDICT: NEEDS_HUMAN\\n'")
    write(".", {"night.yaml": json.dumps({"backend": agent.backend, "tasks": {"paint": {"prompt": "Paint it"}}})})
    with HTTPServer(("127.0.0.1", 0), Topic) as server:
        Thread(target=server.serve_forever).start()
        hook, env = (
            f"ended,paused,question:{EXAMPLES}/notify.py",
            {"NOTIFY_URL": f"http://127.0.0.1:{server.server_port}"},
        )
        try:
            done = orchestrate("run", "night.yaml", "--wait", "--hook", hook, env=env)
        finally:
            server.shutdown()

    (priority, asked), (_, paused) = posts
    assert (done.returncode, priority, "Blå or red?" in asked, "orchestrate approve " in asked) == (3, "high", 1, 1)
    assert ("paint waits for an answer" in paused, "orchestrate resume " in paused) == (True, True)


def test_actionlint_passes_the_job():
    done = subprocess.run(
        [tool("actionlint/bin/actionlint", "actionlint"), JOB], env=environment(), capture_output=True
    )
    assert (done.returncode, done.stdout) == (0, b"")


class Nights:
    """The job on a new runner each time, with a folder that stands in for the Actions cache."""

    def __init__(self, folder):
        shutil.which("jq") or lacking("jq")
        self.folder, self.remote, self.agent = folder, folder / "remote.git", ScriptedAgent(folder / "agent", AGENT)
        workflow = (EXAMPLES / "backlog/workflow.yaml").read_text().replace("backend: claude", "backend: mine")
        prices = "".join(f"[prices.{model}]\nper_call = 1\n" for model in ("haiku", "sonnet", "opus"))
        self.author = repository(folder / "author", FILES)
        shutil.copytree(EXAMPLES / "backlog", self.author / "backlog")
        settings = self.agent.settings["orchestrator.toml"] + prices
        git(folder, "init", "-q", "--bare", "--initial-branch=main", self.remote)
        self.push({"orchestrator.toml": settings, "backlog/workflow.yaml": workflow})

    def push(self, files):
        write(self.author, files)
        git(self.author, "add", "-A")
        git(self.author, "commit", "-qm", "Change")
        git(self.author, "push", "-q", self.remote, "main")

    def run(self, issues, usd=20):
        """The result of each script, by its step's name."""
        folder, repo, done = self.folder, self.folder / "repo", {}
        shutil.rmtree(repo, ignore_errors=True)
        git(folder, "clone", "-q", f"file://{self.remote}", repo)
        write(folder, {"bin/gh": GH.format(python=sys.executable, folder=str(folder), issues=json.dumps(issues))})
        env = environment(GH_TOKEN="ghs_0123456789abcdefghij", GITHUB_STEP_SUMMARY=str(folder / "summary.md"))
        env |= {"GITHUB_OUTPUT": str(folder / "output"), "NIGHTLY_USD": str(usd)}
        env["PATH"] = f"{folder}/bin:{env['PATH']}:{Path(shutil.which('jq')).parent}"
        for step in yaml.safe_load(JOB.read_text())["jobs"]["backlog"]["steps"]:
            if "run" in step and step["name"] != "Install":
                argv = ["bash", "-ec", step["run"]]
                done[step["name"]] = subprocess.run(argv, cwd=repo, env=env, capture_output=True, text=True)
            elif step.get("uses", "").startswith("actions/cache/save"):
                shutil.rmtree(folder / "cache", ignore_errors=True)
                shutil.copytree(repo / step["with"]["path"], folder / "cache")
            elif step.get("uses", "").startswith("actions/cache/restore") and (folder / "cache").exists():
                shutil.copytree(folder / "cache", repo / step["with"]["path"])
        work = done.pop("Work on them")
        assert [(name, one.stderr) for name, one in done.items() if one.returncode or "::warning" in one.stdout] == []
        return work


@slow
def test_a_later_night_goes_on_mid_ladder_from_that_nights_commit_and_pays_for_nothing_again(tmp_path):
    nights = Nights(tmp_path)
    assert nights.run([ISSUES[2]], usd=2).returncode == 3
    rejected = git(tmp_path / "repo", "for-each-ref", "refs/orchestrator/*/attempts/*")
    assert (nights.run([ISSUES[2]], usd=1).returncode, len(nights.agent.calls())) == (1, 3)
    assert rejected and rejected.splitlines()[0] in git(tmp_path / "repo", "for-each-ref")

    nights.push({"new.txt": "Pushed during the day"})
    nights.run(ISSUES[1:3], usd=1)
    assert [model for _, _, model, _ in nights.agent.calls()] == ["haiku", "sonnet", "opus", "haiku"]
    assert {"new.txt", "NOTE.md"} <= files_at(nights.remote, "agent/issue-8").keys()


@slow
def test_the_jobs_steps_open_a_pull_request_for_each_new_issue_that_is_resolved(tmp_path):
    nights = Nights(tmp_path)
    remote = nights.remote
    git(remote, "branch", "agent/issue-70", "main")
    files = files_at(remote, "main")

    work = nights.run(ISSUES)

    assert work.returncode == 1, work.stderr
    assert (tmp_path / "output").read_text() == "count=3\n"
    fixed, noted = sorted(json.loads((tmp_path / "opened.json").read_text()), key=lambda one: one["head"])
    assert (fixed["head"], fixed["title"], fixed["draft"]) == ("agent/issue-7", ISSUES[0]["title"], False)
    assert (noted["head"], noted["draft"], "not verified" in noted["body"]) == ("agent/issue-8", True, True)
    assert fixed["body"].startswith("Closes #7.\n\n**Succeeded, and verified.**")
    assert ("fixes #1" in fixed["body"], "@octocat" in fixed["body"], "Token: none" in fixed["body"]) == (0, 0, 1)
    assert files_at(remote, "agent/issue-7").keys() - files.keys() == {"test_total.py"}
    assert files_at(remote, "agent/issue-8").keys() - files.keys() == {"NOTE.md"}
    assert "fix[1]: files: NOTE.md (added); commit: " in work.stdout
    assert "2 succeeded, 1 exhausted" in (tmp_path / "summary.md").read_text()


def test_the_job_installs_from_a_clone_and_never_by_name(tmp_path):
    source = repository(tmp_path / "source", {"pyproject.toml": ""})
    for program in ("pip", "npm"):
        write(tmp_path, {f"bin/{program}": f'#!/bin/sh\necho "$@" > {tmp_path}/{program}.txt\n'})
        (tmp_path / "bin" / program).chmod(0o755)
    env = environment(RUNNER_TEMP=str(tmp_path))
    env["PATH"] = f"{tmp_path}/bin:{env['PATH']}"
    steps = yaml.safe_load(JOB.read_text())["jobs"]["backlog"]["steps"]
    [script] = [step["run"] for step in steps if step.get("name") == "Install"]

    unset = subprocess.run(["bash", "-ec", script], env=env | {"ORCHESTRATOR_URL": ""}, capture_output=True, text=True)
    assert ("ORCHESTRATOR_URL: set this" in unset.stderr, (tmp_path / "pip.txt").exists()) == (True, False)

    subprocess.run(["bash", "-ec", script], env=env | {"ORCHESTRATOR_URL": str(source)}, check=True)
    assert (tmp_path / "pip.txt").read_text() == f"install {tmp_path}/orchestrator pytest\n"
    assert (tmp_path / "orchestrator/pyproject.toml").exists()
