"""Making a journal look as the first release wrote it."""

import json
import sqlite3
from contextlib import closing

from orchestrator.core.secrets import each_text


def forget_gaps(journal, change=str):
    """Drop the record of where secrets stood in the first run's source, and `change` each text of the source."""
    with closing(sqlite3.connect(journal)) as database, database:
        key, body = database.execute("SELECT id, body FROM events ORDER BY id").fetchone()
        started = json.loads(body)
        del started["source"]["gaps"]
        started["source"] = each_text(started["source"], change)
        body = json.dumps(started, separators=(",", ":")).encode()
        database.execute("UPDATE events SET body = ? WHERE id = ?", (body, key))
