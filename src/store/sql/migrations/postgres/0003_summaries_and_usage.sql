-- Summaries and the usage ledger. docs/storage.md describes each table.

CREATE TABLE summaries (
    session_key BIGINT NOT NULL,
    message_id BIGINT NOT NULL,
    summary TEXT NOT NULL,
    PRIMARY KEY (session_key, message_id)
);

CREATE TABLE model_calls (
    ended_at BIGINT NOT NULL,
    id BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    PRIMARY KEY (ended_at, id)
);
CREATE INDEX model_calls_by_user ON model_calls (user_id, ended_at) WHERE user_id <> '';

CREATE TABLE daily_usage (
    day BIGINT NOT NULL,
    user_id TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cache_read_tokens BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    PRIMARY KEY (day, user_id, agent, model)
);
CREATE INDEX daily_usage_by_user ON daily_usage (user_id, day) WHERE user_id <> '';
