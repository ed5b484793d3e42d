-- The conversation becomes a tree. docs/storage.md describes each table.

-- A node of format 1 would read all branches as one list.
UPDATE format SET oldest_reader = 2;

ALTER TABLE messages ADD COLUMN parent_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN turn_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN tracking_id TEXT NOT NULL DEFAULT '';
-- A list is a tree of one branch. A damaged message keeps its place in it.
UPDATE messages SET
    parent_id = coalesce((SELECT max(event_id) FROM messages AS earlier
        WHERE earlier.session_key = messages.session_key AND earlier.event_id < messages.event_id), 0),
    tracking_id = coalesce(CASE WHEN json_valid(message) THEN CAST(message ->> '$.trackingId' AS TEXT) END, '');
CREATE INDEX messages_by_parent ON messages (session_key, parent_id);
CREATE INDEX messages_by_tracking_id ON messages (session_key, tracking_id);

ALTER TABLE sessions ADD COLUMN head_message_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN head_turn_id INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET head_message_id = coalesce((SELECT max(event_id) FROM messages WHERE session_key = key), 0);

CREATE TABLE turn_records (
    session_key INTEGER NOT NULL,
    turn_id INTEGER NOT NULL,
    previous_id INTEGER NOT NULL,
    last_message_id INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (session_key, turn_id)
) STRICT;

CREATE TABLE labels (
    session_key INTEGER NOT NULL,
    name TEXT NOT NULL,
    turn_id INTEGER NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (session_key, name, turn_id)
) STRICT;

CREATE TABLE deleted_sessions (session_key INTEGER PRIMARY KEY) STRICT;
