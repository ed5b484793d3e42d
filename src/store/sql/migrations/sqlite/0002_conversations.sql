-- docs/storage.md describes each table.

CREATE TABLE deleted_sessions (session_key INTEGER PRIMARY KEY) STRICT;
