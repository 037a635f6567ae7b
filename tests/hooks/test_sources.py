"""Where the command line takes hooks from, and where it does not."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.evidence_project import DO, FIX, project
from tests.support.programs import orchestrate, start, until
from tests.support.repositories import git, run_branches
from tests.support.sizes import slow

pytestmark = slow

BACKEND = {"type": "command", "argv": ["sh", "-c", "cat >/dev/null; echo Done"]}


def flow(folder=".", **tasks):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "flow.yaml").write_text(json.dumps({"backend": BACKEND, "tasks": tasks or {"a": {"prompt": "Go"}}}))


def heard(path="heard"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()] if Path(path).exists() else []


def events(path="heard"):
    return [(one["event"], one["task"]) for one in heard(path)]


def settings(text):
    folder = Path.home() / ".config/orchestrator"
    folder.mkdir(parents=True)
    (folder / "settings.toml").write_bytes(text.encode())
    return folder


def test_an_accepted_task_comes_with_what_a_pull_request_needs(tmp_path):
    repo, _ = project(tmp_path, FIX)
    assert orchestrate(*DO, "--hook", "cat >> ../heard", cwd=repo).returncode == 0

    [branch] = run_branches(repo)
    for one in heard():
        assert (one["branch"], one["commit"]) == (branch, git(repo, "rev-parse", branch).strip())
        assert (one["verified"], one["files"]) == (True, {"shop.py": "changed"})
        assert one["evidence"]["summary"] == "fixed 1, 1 kept"
    assert [one["event"] for one in heard()] == ["accepted", "ended"]
    assert heard()[0]["markdown"] == orchestrate("show", "--markdown", cwd=repo).stdout


def test_a_hook_can_answer_the_question_that_it_hears_of():
    wait = "until test -e answered; do sleep 0.05; done"
    flow(a={"prompt": "Go", "approval": True}, b={"prompt": "Go", "checks": [{"command": wait}]})
    script = "import json, sys; event = json.load(sys.stdin); print(event['run'], event['task'])"
    hook = f'question: orchestrate approve $(python -c "{script}"); sleep 0.5; touch answered'
    done = orchestrate("run", "flow.yaml", "--hook", hook)
    assert "a succeeded" in done.stderr + orchestrate("resume").stderr
    assert "warning: the hook" not in done.stderr


def test_a_resume_keeps_the_hooks_but_a_copy_of_the_journal_has_none():
    flow("mine", a={"prompt": "Go", "approval": True})
    log = Path("heard").absolute()
    orchestrate("run", "flow.yaml", "--hook", f"Paused, ended: cat >> {log} # private-word", cwd="mine")
    assert not any(b"private-word" in path.read_bytes() for path in Path("mine").rglob("*") if path.is_file())

    shutil.copytree("mine", "theirs")
    assert "Give them again with --hook" in orchestrate("resume", cwd="theirs").stderr
    orchestrate("resume", "--no-hooks", cwd="mine")
    assert len(heard()) == 1
    orchestrate("resume", cwd="mine")
    assert len(heard()) == 2
    orchestrate("resume", "--hook", "paused:cat >> ../other", cwd="mine")
    orchestrate("resume", cwd="mine")
    assert (len(heard()), len(heard("other"))) == (2, 2)


def test_events_that_a_killed_run_had_not_delivered_come_with_its_resume():
    flow(each={"prompt": "Go {{ item }}", "for_each": [1, 2, 3]})
    hook = "test -e killed || { touch begun; sleep 600; }; cat >> heard"
    with start("run", "flow.yaml", "--hook", hook) as running:
        until(lambda: Path("begun").exists() and "succeeded." in orchestrate("show", "--brief").stdout, 60)
        running.kill()
    Path("killed").touch()

    assert orchestrate("resume").returncode == 0
    assert sorted(events()[:3]) == [("accepted", f"each[{n}]") for n in range(3)]
    assert events()[3:] == [("ended", None)]


def test_a_resume_that_is_refused_takes_no_events_and_leaves_no_hook():
    wait = {"command": "until test -e go; do sleep 0.05; done"}
    flow(a={"prompt": "Go"}, b={"prompt": "Go on", "checks": [wait]}, c={"prompt": "Ask", "approval": True})
    hook = f"accepted,paused: cat >> heard; {wait['command']}"
    with start("run", "flow.yaml", "--hook", hook) as running:
        until(Path("heard").exists, 60)
        refused = [orchestrate("resume", *more).returncode for more in ((), ("--hook", "touch ran"))]
        Path("go").touch()
        running.communicate()
    orchestrate("resume")

    assert (refused, Path("ran").exists()) == ([2, 2], False)
    assert events() == [("accepted", "a"), ("accepted", "b"), ("paused", None), ("paused", None)]


def test_the_users_own_hooks_run_in_their_own_folder_and_not_for_a_run_that_they_start():
    flow()
    inner = f"cat >> heard; cd {Path.cwd()} && orchestrate run flow.yaml"
    folder = settings(f'\ufeff[[hooks]]\r\non = "ended"\r\ntimeout = 100\r\ncommand = "{inner}"\r\n')
    assert orchestrate("run", "flow.yaml").returncode == 0
    assert (events(folder / "heard"), len(json.loads(orchestrate("runs", "--json").stdout))) == ([("ended", "a")], 2)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[[hooks]]\ncomand = "x"', "Did you mean 'command'"),
        ('[[hooks]]\ncommand = "x"\non = ["end"]', "Did you mean 'ended'"),
        ('[hooks]\nended = "x"', "hooks"),
    ],
)
def test_a_slip_in_the_users_settings_is_named_before_the_run(text, said):
    flow()
    folder = settings(text)
    done = orchestrate("run", "flow.yaml")
    assert (done.returncode, said in done.stderr, str(folder) in done.stderr) == (2, True, True), done.stderr


def test_a_repository_cannot_add_a_hook():
    flow()
    text = '[[hooks]]\ncommand = "touch ran"\n'
    Path(".config/orchestrator").mkdir(parents=True)
    Path(".config/orchestrator/settings.toml").write_text(text)
    assert orchestrate("run", "flow.yaml", env={"XDG_CONFIG_HOME": ".config"}).returncode == 0

    Path("orchestrator.toml").write_text(text)
    done = orchestrate("run", "flow.yaml")
    assert (done.returncode, "a project's settings cannot add hooks" in done.stderr) == (2, True)
    assert list(Path().rglob("ran")) == []


@pytest.mark.parametrize(("hook", "missed"), [("exit 1", 2), ("true", 0)])
def test_show_names_the_events_that_a_hook_failed_on(hook, missed):
    flow()
    assert orchestrate("run", "flow.yaml", "--hook", hook).returncode == 0

    found = json.loads(orchestrate("show", "--json").stdout).get("missed_by_hooks", {"events": 0, "file": "none"})
    assert found["events"] == len(heard(found["file"])) == missed
    assert (f"2 events: see {found['file']}" in orchestrate("show").stdout) == bool(missed)
