#!/usr/bin/env python3
"""A hook that posts each event as plain text to NOTIFY_URL, such as an ntfy topic that your phone subscribes to.

orchestrate run workflow.yaml --wait --hook ended,paused,question:./notify.py
"""

import json
import os
import sys
from urllib.request import Request, urlopen

event = json.load(sys.stdin)
# An agent wrote part of this text, so it goes in the body and never in a header or the address.
text = "\n".join([event["message"], *event["next"]])
headers = {"Content-Type": "text/plain; charset=utf-8", "Priority": "default" if event["event"] == "ended" else "high"}
urlopen(Request(os.environ["NOTIFY_URL"], text.encode(), headers), timeout=20).close()
