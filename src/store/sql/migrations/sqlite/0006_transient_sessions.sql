-- Sessions that no list shows, and that go with their events. docs/storage.md describes each table.

ALTER TABLE sessions ADD COLUMN transient INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_in_transit ON sessions (updated_at) WHERE transient = 1;
