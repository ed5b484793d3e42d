//! Finding words in the folded text that is stored beside each message.
//!
//! It is a plain scan. A full-text index would miss short Chinese words, and keep deleted ones.

use std::collections::HashMap;

use tokio::task::spawn_blocking;

use super::{
    Database, Sql,
    connection::{Arg::Int, Lossy, text},
};
use crate::{
    protocol::{EventId, search_text},
    store::{Key, Match, PORTION_BYTES, PORTION_ROWS, Result, Wanted},
};

/// One statement searches sessions up to the one that reaches this.
const SCAN_BYTES: i64 = 16 << 20;
/// Each condition is that of a partial index.
const WITH_TEXT: &str = "messages WHERE session_key = column1 AND search_text <> ''";
const TO_FOLD: &str = "messages WHERE search_text IS NULL";

impl Sql {
    pub(super) async fn find_words(&self, wanted: &[Wanted<'_>]) -> Result<Vec<Match>> {
        let mut matches = self.first_to_search(wanted).await?;
        let position = if self.database.target.is_postgres() { "strpos" } else { "instr" };
        // A subquery that gives a value runs once for each session. As a join, it might read everybody's messages.
        let sql = format!(
            "SELECT column3 FROM {{rows}} WHERE
                 (SELECT 1 FROM {WITH_TEXT} AND {position}(search_text, column2) > 0 ORDER BY event_id LIMIT 1) IS NULL"
        );
        // A word at a time, so that a session which lacks one is not searched for the rest.
        for round in 0..wanted.iter().map(|wanted| wanted.words.len()).max().unwrap_or(0) {
            let candidates = (0..matches.len()).filter(|&index| matches[index] == Match::Yes);
            let row = |index: usize| {
                Some([Int(wanted[index].session), text(wanted[index].words.get(round)?), Int(index as i64)])
            };
            let lacking: Vec<(i64,)> = self.read_rows(&sql, &Vec::from_iter(candidates.filter_map(row))).await?;
            lacking.into_iter().for_each(|(index,)| matches[index as usize] = Match::No);
        }
        Ok(matches)
    }

    /// As many as one statement may scan, with `Yes` for each that has all its text folded.
    async fn first_to_search(&self, wanted: &[Wanted<'_>]) -> Result<Vec<Match>> {
        let sql = format!(
            "SELECT column1, (SELECT CAST(coalesce(sum(octet_length(search_text)), 0) AS BIGINT) FROM {WITH_TEXT}),
                 (SELECT min(event_id) FROM {TO_FOLD} AND session_key = column1) FROM {{rows}}"
        );
        let rows: Vec<_> = wanted.iter().map(|wanted| [Int(wanted.session)]).collect();
        let sizes: Vec<(Key, i64, Option<EventId>)> = self.read_rows(&sql, &rows).await?;
        let sizes: HashMap<_, _> = sizes.into_iter().map(|(key, bytes, to_fold)| (key, (bytes, to_fold))).collect();
        let (mut matches, mut total) = (Vec::new(), 0);
        for &(bytes, to_fold) in wanted.iter().filter_map(|wanted| sizes.get(&wanted.session)) {
            matches.push(if to_fold.is_some() { Match::Unknown } else { Match::Yes });
            total += bytes;
            if total >= SCAN_BYTES {
                break;
            }
        }
        Ok(matches)
    }
}

impl Database {
    /// Folds some of the messages that an earlier version stored. Says whether more may be left.
    pub(super) async fn fold_messages(&self) -> Result<bool> {
        let sql = format!(
            "WITH candidates AS (SELECT session_key AS session, event_id AS id, octet_length(message) AS bytes
                     FROM {TO_FOLD} ORDER BY session_key, event_id LIMIT {PORTION_ROWS}),
                 sized AS (SELECT session, id, sum(bytes) OVER (ORDER BY session, id) - bytes AS earlier FROM candidates)
             SELECT session, id, (SELECT message FROM messages WHERE session_key = session AND event_id = id)
             FROM sized WHERE earlier < {PORTION_BYTES}"
        );
        let messages: Vec<(Key, EventId, Lossy)> = self.readers.get().await?.fetch(&sql, &[]).await?;
        if messages.is_empty() {
            return Ok(false);
        }
        let fold = |(session, id, Lossy(json))| (session, id, search_text(&json));
        let folded = spawn_blocking(move || Vec::from_iter(messages.into_iter().map(fold))).await.unwrap_or_default();
        let rows: Vec<_> = folded.iter().map(|(session, id, folded)| [Int(*session), Int(*id), text(folded)]).collect();
        // Another node may be at the same rows, or deleting them.
        let sql = format!(
            "UPDATE messages SET search_text = column3 FROM {{rows}} WHERE session_key = column1 AND event_id = column2
                 AND (SELECT 1 FROM {TO_FOLD} AND session_key = column1 AND event_id = column2 {}) IS NOT NULL",
            self.skip_locked()
        );
        Ok(self.changer().get().await?.execute_rows(&sql, &rows).await? > 0)
    }
}
