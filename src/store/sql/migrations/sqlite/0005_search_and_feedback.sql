-- Search, feedback and erasure. docs/storage.md describes each table.

-- Null until a node has folded the message's text, which it does in the background.
ALTER TABLE messages ADD COLUMN search_text TEXT;
CREATE INDEX messages_to_fold ON messages (session_key, event_id) WHERE search_text IS NULL;
CREATE INDEX messages_with_text ON messages (session_key, event_id) WHERE search_text <> '';

-- It goes with its message, even if an older node deletes that.
CREATE TABLE feedback (
    session_key INTEGER NOT NULL,
    message_id INTEGER NOT NULL,
    rated_at INTEGER NOT NULL,
    rating TEXT NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (session_key, message_id),
    FOREIGN KEY (session_key, message_id) REFERENCES messages (session_key, event_id) ON DELETE CASCADE
) STRICT;
CREATE INDEX feedback_by_time ON feedback (rated_at, session_key, message_id);

CREATE TABLE erasures (
    day INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    PRIMARY KEY (day, user_id)
) STRICT;
