-- docs/storage.md describes each table.

CREATE TABLE deleted_sessions (session_key BIGINT PRIMARY KEY);
