#!/usr/bin/env python3
"""A hook for `accepted`: push the task's branch and open its pull request, as a draft unless the work is verified."""

import json
import subprocess
import sys

event = json.load(sys.stdin)
issue, branch = event["item"], event["branch"]


def run(*argv, stdin=""):
    return subprocess.run(argv, input=stdin, cwd=event["cwd"], stdout=subprocess.PIPE, text=True, check=True).stdout


# A task that changed nothing has no commit.
if event["commit"]:
    run("git", "push", "origin", f"{event['commit']}:refs/heads/{branch}")
    # After a crash an event can come twice.
    if not json.loads(run("gh", "pr", "list", f"--head={branch}", "--json=number")):
        body = f"Closes #{issue['number']}.\n\n{event['markdown']}"
        draft = [] if event["verified"] else ["--draft"]
        run("gh", "pr", "create", f"--head={branch}", f"--title={issue['title']}", "--body-file=-", *draft, stdin=body)
