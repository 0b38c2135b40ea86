"""The tables of the database."""

import xxhash

FORMAT = 2

TABLES = {
    "models": """(
        name TEXT NOT NULL, version INTEGER NOT NULL, file TEXT NOT NULL, card TEXT NOT NULL, created REAL NOT NULL,
        deleted INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (name, version)
    )""",
    "triggers": "(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, created REAL NOT NULL, state TEXT)",
    # The entries of each stage's state, as JSON. The key is less 2^63, since SQLite's integers have a sign.
    "stage_entries": """(
        trigger INTEGER NOT NULL, stage TEXT NOT NULL, key INTEGER NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (trigger, stage, key)
    ) WITHOUT ROWID""",
    # A trigger's last row is its menu, with every model pinned; NULL once it is deleted.
    "menus": "(id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, time REAL NOT NULL, hash TEXT, menu TEXT)",
    # A trigger's counts since its creation, and its thresholds, at the end of each second in which they changed.
    "counts": """(
        trigger INTEGER NOT NULL, second INTEGER NOT NULL, era BLOB NOT NULL, counts BLOB NOT NULL, thresholds TEXT,
        PRIMARY KEY (trigger, second)
    ) WITHOUT ROWID""",
    # What rows of counts share from one change of menu to the next.
    "eras": "(id BLOB PRIMARY KEY, era TEXT NOT NULL)",
    # Arrow schema messages.
    "layouts": "(id BLOB PRIMARY KEY, schema BLOB NOT NULL)",
    # The key is the stream's number times 2^44 plus the sieve_seq of the chunk's last event.
    "chunks": """(
        key INTEGER PRIMARY KEY, rows INTEGER NOT NULL, microseconds INTEGER NOT NULL, layout BLOB NOT NULL,
        events BLOB NOT NULL
    )""",
    # The archive's files, each with its segment's key, as of chunks, first sieve_seq and time of the last event.
    "files": """(
        key INTEGER NOT NULL, name TEXT NOT NULL, first INTEGER NOT NULL, microseconds INTEGER NOT NULL,
        bytes INTEGER NOT NULL, companion INTEGER NOT NULL, layout BLOB NOT NULL, PRIMARY KEY (key, name)
    ) WITHOUT ROWID""",
    # Idempotency keys and their answers. The form is empty once retention has erased the events of an answer.
    "keys": """(
        id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, key BLOB NOT NULL, time REAL NOT NULL,
        fingerprint BLOB NOT NULL, form TEXT NOT NULL, answer BLOB NOT NULL, headers TEXT, UNIQUE (trigger, key)
    )""",
    "lasting_keys": """(
        id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, key BLOB NOT NULL,
        fingerprint BLOB NOT NULL, form TEXT NOT NULL, answer BLOB NOT NULL, UNIQUE (trigger, key)
    )""",
    "labels": """(
        id INTEGER PRIMARY KEY, trigger INTEGER NOT NULL, seqs BLOB NOT NULL, codes BLOB NOT NULL,
        classes TEXT NOT NULL, random INTEGER NOT NULL, positive TEXT
    )""",
    # How far each partition of the Kafka workers' output is stored, by the topic's id.
    "offsets": """(
        topic TEXT NOT NULL, partition INTEGER NOT NULL, offset INTEGER NOT NULL, dead_letters INTEGER NOT NULL,
        lost INTEGER NOT NULL, misplaced INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (topic, partition)
    ) WITHOUT ROWID""",
    # "unerased" while free pages may hold events that retention has removed; "probe" for a trial write.
    "notes": "(name TEXT PRIMARY KEY, value BLOB)",
}
_HOLDS_EVENTS = "form NOT IN ('application/json', '')"
#: These make whatever is missing.
STATEMENTS = [
    *(f"CREATE TABLE IF NOT EXISTS {name} {columns}" for name, columns in TABLES.items()),
    "CREATE INDEX IF NOT EXISTS files_by_age ON files (microseconds)",
    f"CREATE INDEX IF NOT EXISTS keys_with_events ON keys (trigger, time) WHERE {_HOLDS_EVENTS}",
]
#: These follow a removal by retention, after which the last removed file of a stream is listed with 0 bytes.
AFTER_REMOVAL = [
    f"""UPDATE keys SET form = '', answer = x'' WHERE id IN (
        SELECT id FROM files CROSS JOIN keys INDEXED BY keys_with_events
        WHERE bytes = 0 AND (files.key >> 44) % 2 = 0 AND trigger = files.key >> 45
        AND time <= microseconds / 1e6 AND {_HOLDS_EVENTS}
    )""",
    "INSERT OR IGNORE INTO notes SELECT 'unerased', NULL FROM files WHERE bytes = 0 LIMIT 1",
]
MODELS_IN_HISTORY = "SELECT DISTINCT value FROM menus, json_each(menu, '$.models')"
KEY_SHIFT = 1 << 63


def id_of(content: bytes | str) -> bytes:
    """The id of a layout or an era."""
    return xxhash.xxh3_128_digest(content if isinstance(content, bytes) else content.encode())
