//! Feedback on messages.

use std::ops::RangeInclusive;

use super::{
    Sql,
    connection::{Arg::Int, Lossy, text},
};
use crate::{
    protocol::{EventId, Millis, Rating},
    store::{FeedbackFilter, Key, ListedFeedback, Result, StoredFeedback},
};

fn rating_name(rating: Rating) -> &'static str {
    match rating {
        Rating::Up => "up",
        Rating::Down => "down",
    }
}

impl Sql {
    pub(super) async fn write_feedback(
        &self,
        session: Key,
        message: EventId,
        feedback: Option<StoredFeedback>,
    ) -> Result<bool> {
        let connection = &mut self.database.changer().get().await?;
        let Some(StoredFeedback { rating, details }) = feedback else {
            let sql = "DELETE FROM feedback WHERE session_key = $1 AND message_id = $2";
            return connection.execute(sql, &[Int(session), Int(message)]).await.map(|_| true);
        };
        // The lock makes a deletion wait, so that the message is still there.
        let lock = if connection.is_postgres() { "FOR KEY SHARE" } else { "" };
        let sql = format!(
            "INSERT INTO feedback (session_key, message_id, rated_at, rating, details)
             SELECT key, $2, $3, $4, $5 FROM sessions WHERE key = $1 {lock}
             ON CONFLICT (session_key, message_id)
             DO UPDATE SET rated_at = excluded.rated_at, rating = excluded.rating, details = excluded.details"
        );
        let args =
            [Int(session), Int(message), Int(self.database.clock.now()), text(rating_name(rating)), text(&details)];
        Ok(connection.execute(&sql, &args).await? > 0)
    }

    pub(super) async fn read_feedback_on(
        &self,
        session: Key,
        messages: RangeInclusive<EventId>,
    ) -> Result<Vec<(EventId, String)>> {
        let sql = "SELECT message_id, details FROM feedback WHERE session_key = $1 AND message_id BETWEEN $2 AND $3";
        let rows = self.read(sql, &[Int(session), Int(*messages.start()), Int(*messages.end())]).await?;
        Ok(rows.into_iter().map(|(message, Lossy(details))| (message, details)).collect())
    }

    pub(super) async fn read_feedback(&self, filter: &FeedbackFilter) -> Result<Vec<ListedFeedback>> {
        let FeedbackFilter { owner, rating, before: (at, session, message), limit } = filter;
        let mut args = vec![Int(*at), Int(*session), Int(*message), Int(*limit as i64)];
        args.extend(owner.as_deref().map(text));
        let by_owner = if owner.is_some() { "AND owner = $5" } else { "" };
        let by_rating = rating.map(|rating| format!("AND rating = '{}'", rating_name(rating))).unwrap_or_default();
        let sql = format!(
            "SELECT rated_at, session_key, message_id, id, owner, details FROM feedback JOIN sessions ON key = session_key
             WHERE (rated_at, session_key, message_id) < ($1, $2, $3) {by_owner} {by_rating}
             ORDER BY rated_at DESC, session_key DESC, message_id DESC LIMIT $4"
        );
        type Row = (Millis, Key, EventId, Lossy, Option<Lossy>, Lossy);
        let listed = |(at, session, message, Lossy(session_id), owner, Lossy(details)): Row| ListedFeedback {
            place: (at, session, message),
            session_id,
            owner: owner.map(|Lossy(owner)| owner),
            details,
        };
        Ok(self.read(&sql, &args).await?.into_iter().map(listed).collect())
    }
}
