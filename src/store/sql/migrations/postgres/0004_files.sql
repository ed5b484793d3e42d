-- Files. docs/storage.md describes each table.

CREATE TABLE files (
    session_key BIGINT NOT NULL,
    file_id TEXT NOT NULL,
    name TEXT NOT NULL,
    media_type TEXT NOT NULL,
    fitted BYTEA NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (session_key, file_id)
);
-- Images and PDFs are compressed already.
ALTER TABLE files ALTER fitted SET STORAGE EXTERNAL, ALTER content SET STORAGE EXTERNAL;
