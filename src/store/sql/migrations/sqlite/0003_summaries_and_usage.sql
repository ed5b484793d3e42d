-- Summaries and the usage ledger. docs/storage.md describes each table.

CREATE TABLE summaries (
    session_key INTEGER NOT NULL,
    message_id INTEGER NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (session_key, message_id)
) STRICT;

CREATE TABLE model_calls (
    ended_at INTEGER NOT NULL,
    id INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    PRIMARY KEY (ended_at, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX model_calls_by_user ON model_calls (user_id, ended_at) WHERE user_id <> '';

CREATE TABLE daily_usage (
    day INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cache_read_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, user_id, agent, model)
) STRICT, WITHOUT ROWID;
CREATE INDEX daily_usage_by_user ON daily_usage (user_id, day) WHERE user_id <> '';
