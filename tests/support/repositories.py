"""Small git repositories, and a record of everything in one that belongs to its user."""

import subprocess
from pathlib import Path

from tests.support.programs import environment


def git(folder, *args):
    """Run git as a user who has an identity, without giving the repository one."""
    command = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *map(str, args)]
    done = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(folder, files):
    for name, text in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)


def commit(folder, files):
    write(folder, files)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-qm", "Add files")


def repository(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-qb", "main")
    commit(folder, files)
    return folder


def files_at(folder, revision):
    names = git(folder, "ls-tree", "-rz", "--name-only", "--full-tree", revision).split("\0")[:-1]
    return {name: git(folder, "show", f"{revision}:{name}") for name in names}


def run_branches(folder):
    return git(folder, "branch", "--list", "--format=%(refname:short)", "orchestrator-*").split()


def worktree_count(folder):
    return len(git(folder, "worktree", "list").splitlines())


def belongings(folder):
    """The bytes of the user's files, index and settings, with their branches and stash."""
    theirs = [path for path in folder.rglob("*") if path.relative_to(folder).parts[0] not in (".git", ".orchestrator")]
    theirs += [folder / ".git" / name for name in ("index", "HEAD", "config")]
    refs = git(folder, "for-each-ref", "refs/heads", "refs/stash").splitlines()
    return {path: path.read_bytes() for path in theirs if path.is_file()}, [r for r in refs if "orchestrator-" not in r]


def make_dirty(folder, tracked):
    """Leave a stash, a staged change, an unstaged one and an untracked file."""
    write(folder, {tracked: "stashed\n"})
    git(folder, "stash", "-q")
    write(folder, {tracked: "staged\n"})
    git(folder, "add", tracked)
    write(folder, {tracked: "unstaged\n", "notes.txt": "untracked\n"})
