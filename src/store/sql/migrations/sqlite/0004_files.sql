-- Files. docs/storage.md describes each table.

CREATE TABLE files (
    session_key INTEGER NOT NULL,
    file_id TEXT NOT NULL,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    fitted BLOB NOT NULL,
    content BLOB NOT NULL,
    PRIMARY KEY (session_key, file_id)
) STRICT;
