"""A scripted agent. The last word of its task's first line says what it does, and it notes each call in a folder."""

import json
import os
import random
import re
import sys
import time
from pathlib import Path

folder, prompt = Path(sys.argv[1]), sys.stdin.read()
call = {name: os.environ[f"ORCHESTRATOR_{name.upper()}"] for name in ("task", "role", "attempt", "model")}
task, attempt = call["task"], int(call["attempt"])
script = re.search(r"do:(\S+)", prompt)[1].split(",")
with (folder / "calls.jsonl").open("a+") as log:
    log.seek(0)
    repeats = sum(call.items() <= json.loads(line).items() for line in log)
    log.write(json.dumps({**call, "prompt": prompt, "worker": os.getppid(), "process": os.getpid()}) + "\n")

text = f"{task} by {call['model']}"
if call["role"] == "checker":
    unsure = "unsure" in script and attempt == 0
    text = "VERDICT: " + (
        "INCONCLUSIVE" if unsure else "FLAG" if "reject" in script and "by haiku" in prompt else "PASS"
    )
    script = []
if "half" in script and not repeats:
    Path("half.txt").touch()
if "hold" in script:
    while not (folder / "go").exists() and not (folder / f"go-{task}").exists():
        time.sleep(0.02)
if "crash" in script and not (folder / "mended").exists():
    sys.exit("out of cheese")
if "limited" in script and not repeats:
    sys.exit(75)
if "never" in script or ("hard" in script and attempt == 0):
    text += "\nVERDICT: FLAG"
if "ask" in script and "They answered" not in prompt:
    text = "Which colour?\nVERDICT: NEEDS_HUMAN"
if "edit" in script:
    Path(f"{task}.txt").write_text(" ".join([call["model"], *sorted(path.name for path in Path().glob("*.txt"))]))
if "leak" in script:
    text += f" {os.environ['AGENT_CREDENTIAL']} {os.environ['DEPLOY_TOKEN']}"
    (folder / "seen").write_text(text)
for size in re.findall(r"long(\d+)", " ".join(script)):
    text = random.Random(task).randbytes(int(size) // 2).hex()
for size in re.findall(r"list(\d+)", " ".join(script)):
    items = [{"n": n, "agent": ("coder", "writer")[n % 2]} for n in range(int(size))]
    text = f"Here it is: {json.dumps(items)}" if attempt else "I would rather not."
if "label" in script:
    is_cheap, is_hard = call["model"] == "haiku", task.endswith("0]")
    text = "other" if is_cheap and is_hard else "label"
    print(json.dumps({"text": text, "confidence": 0.5 if is_hard else 0.9, "cost_usd": 0.001 if is_cheap else 0.02}))
else:
    print(json.dumps({"text": text, "cost_usd": 0.01}))
