//! Reading the conversation: messages by their parents, and turns by the turns before them.

use super::{
    Sql,
    connection::{Arg::Int, Lossy, text},
};
use crate::{
    conversation::Position,
    protocol::EventId,
    store::{Key, Label, MAX_TURN_RECORDS, PORTION_BYTES, PORTION_ROWS, Result, Select, StoredMessage},
};

const MESSAGE: &str = "event_id, parent_id, turn_id, tracking_id, message, components";
const MESSAGE_BYTES: &str = "CAST(octet_length(message) AS BIGINT) + coalesce(octet_length(components), 0)";

type MessageRow = (i64, i64, i64, Lossy, Lossy, Option<Lossy>);

fn message((id, parent, turn, Lossy(tracking_id), Lossy(message), components): MessageRow) -> StoredMessage {
    let components = components.map(|Lossy(json)| json.into());
    StoredMessage { id, parent, turn, tracking_id, message: message.into(), components }
}

// Each recursion also demands that ids fall or rise, so that a damaged row cannot make it go round for ever.
impl Sql {
    pub(super) async fn read_path(
        &self,
        session: Key,
        last: EventId,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<StoredMessage>> {
        let sql = format!(
            "WITH RECURSIVE path (id, parent, length, bytes) AS (
                 SELECT event_id, parent_id, 1, {MESSAGE_BYTES} FROM messages WHERE session_key = $1 AND event_id = $2
                 UNION ALL
                 SELECT event_id, parent_id, length + 1, bytes + {MESSAGE_BYTES} FROM path CROSS JOIN messages
                 WHERE session_key = $1 AND event_id = parent AND parent < id AND length < $3 AND bytes < $4)
             SELECT {MESSAGE} FROM path CROSS JOIN messages WHERE session_key = $1 AND event_id = id"
        );
        let bound = |bound: usize| Int(bound.try_into().unwrap_or(i64::MAX));
        let rows = self.read(&sql, &[Int(session), Int(last), bound(limit), bound(max_bytes)]).await?;
        Ok(oldest_first(rows))
    }

    pub(super) async fn read_messages(&self, session: Key, select: Select<'_>) -> Result<Vec<StoredMessage>> {
        Ok(oldest_first(match select {
            Select::Named(tracking_ids) => {
                let rows: Vec<_> = tracking_ids.iter().map(|id| [Int(session), text(id)]).collect();
                let sql = format!(
                    "SELECT {MESSAGE} FROM {{rows}} CROSS JOIN messages WHERE session_key = column1 AND tracking_id = column2"
                );
                self.read_rows(&sql, &rows).await?
            }
            Select::AddedBy(turn) => {
                // A turn's messages have the ids of its events, so they follow its own id.
                let sql = format!(
                    "SELECT {MESSAGE} FROM messages WHERE session_key = $1 AND event_id > $2 AND event_id <=
                         (SELECT last_message_id FROM turn_records WHERE session_key = $1 AND turn_id = $2)"
                );
                self.read(&sql, &[Int(session), Int(turn)]).await?
            }
            Select::After(last) => {
                self.read(&portion(MESSAGE, "messages", "event_id", MESSAGE_BYTES), &[Int(session), Int(last)]).await?
            }
        }))
    }

    pub(super) async fn read_children(&self, session: Key, parents: &[EventId]) -> Result<Vec<(EventId, String)>> {
        let rows: Vec<_> = parents.iter().map(|&parent| [Int(session), Int(parent)]).collect();
        let sql = "SELECT parent_id, tracking_id FROM {rows} CROSS JOIN messages
            WHERE session_key = column1 AND parent_id = column2 ORDER BY event_id";
        Ok(self.read_rows(sql, &rows).await?.into_iter().map(|(parent, Lossy(child))| (parent, child)).collect())
    }

    pub(super) async fn read_newest_branch(&self, session: Key, through: EventId) -> Result<Position> {
        let sql = "WITH RECURSIVE below (id) AS (
                SELECT event_id FROM messages WHERE session_key = $1 AND event_id = $2
                UNION ALL
                SELECT event_id FROM below CROSS JOIN messages WHERE session_key = $1 AND parent_id = id AND event_id > id)
            SELECT event_id, coalesce(
                (SELECT max(turn_id) FROM turn_records WHERE session_key = $1 AND last_message_id = event_id), turn_id)
            FROM messages WHERE session_key = $1 AND event_id = (SELECT max(id) FROM below)";
        let found = self.read(sql, &[Int(session), Int(through)]).await?.pop();
        Ok(found.map(|(message, turn)| Position { message, turn }).unwrap_or_default())
    }

    pub(super) async fn read_turn_records(&self, session: Key, first: EventId, last: EventId) -> Result<Vec<String>> {
        let sql = format!(
            "WITH RECURSIVE path (id, previous, length) AS (
                 SELECT turn_id, previous_id, 1 FROM turn_records WHERE session_key = $1 AND turn_id = $3
                 UNION ALL
                 SELECT turn_id, previous_id, length + 1 FROM path CROSS JOIN turn_records WHERE session_key = $1
                     AND turn_id = previous AND previous < id AND previous >= $2 AND length < {MAX_TURN_RECORDS})
             SELECT record FROM path CROSS JOIN turn_records WHERE session_key = $1 AND turn_id = id ORDER BY id"
        );
        Ok(self
            .read(&sql, &[Int(session), Int(first), Int(last)])
            .await?
            .into_iter()
            .map(|(Lossy(json),)| json)
            .collect())
    }

    pub(super) async fn read_turn_records_after(&self, session: Key, after: EventId) -> Result<Vec<(EventId, String)>> {
        let sql = portion("turn_id, record", "turn_records", "turn_id", "octet_length(record)");
        let rows = self.read(&sql, &[Int(session), Int(after)]).await?;
        Ok(rows.into_iter().map(|(turn, Lossy(json))| (turn, json)).collect())
    }

    pub(super) async fn read_labels(&self, session: Key, names: &[String]) -> Result<Vec<Label>> {
        let rows: Vec<_> = names.iter().map(|name| [Int(session), text(name)]).collect();
        let sql =
            "SELECT name, turn_id, value FROM {rows} CROSS JOIN labels WHERE session_key = column1 AND name = column2";
        let label = |(Lossy(name), turn, Lossy(value))| Label { name, turn, value };
        Ok(self.read_rows(sql, &rows).await?.into_iter().map(label).collect())
    }
}

/// SQL for a portion of the rows of the session `$1` whose `id` follows `$2`. Those past its end are only measured.
fn portion(columns: &str, table: &str, id: &str, bytes: &str) -> String {
    let following = format!("{table} WHERE session_key = $1 AND {id} > $2");
    format!(
        "WITH candidates AS (SELECT {id} AS id, {bytes} AS bytes FROM {following} ORDER BY {id} LIMIT {PORTION_ROWS}),
             sized AS (SELECT id, sum(bytes) OVER (ORDER BY id) - bytes AS earlier FROM candidates)
         SELECT {columns} FROM {following} AND {id} <= (SELECT max(id) FROM sized WHERE earlier < {PORTION_BYTES})
         ORDER BY {id}"
    )
}

fn oldest_first(rows: Vec<MessageRow>) -> Vec<StoredMessage> {
    let mut messages: Vec<_> = rows.into_iter().map(message).collect();
    messages.sort_by_key(|message| message.id);
    messages
}
