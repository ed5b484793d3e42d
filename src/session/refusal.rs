//! The reasons for which a request is turned away. Each message names the way out.

use std::time::Duration;

use crate::{attachment::FileError, protocol::EventId, store::StoreError};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("There is no session with that sessionId. It may have been deleted; send a message to start one.")]
    NoSession,
    #[error("The session has no turn with that turnId. A turnId is the id of a session event.")]
    NoTurn,
    #[error("There is no agent {0:?} for this caller. GET /agents lists those on offer; name one as agent.")]
    NoAgent(String),
    #[error("There is no tool {0:?}. GET /mcp/tools lists those on offer.")]
    NoTool(String),
    #[error("The cursor (Last-Event-ID or lastEventId) is past the session's newest event, which is {0}.")]
    CursorAhead(EventId),
    #[error("Those events are no longer kept. Reload the session from GET /sessions/{{id}}, and follow its eventsUrl.")]
    EventsExpired,
    #[error("The session has a running turn. Wait for it to end, or set ifBusy to \"cancel\".")]
    Busy,
    #[error("Too many requests are waiting for this session. Wait for its turns to end.")]
    QueueFull,
    #[error(
        "The session is waiting for approval. Answer its interrupts with responses, or send a message to refuse them."
    )]
    ApprovalPending,
    #[error("The session has no open interrupt, so responses has nothing to answer. Send a message instead.")]
    NothingToAnswer,
    #[error(
        "responses must answer each open interrupt exactly once: an approval with approve, and a client's tool with output or error. Their ids are: {0}."
    )]
    WrongResponses(String),
    #[error("The session has no user message to answer again. Send a message in place of regenerate.")]
    NothingToRegenerate,
    #[error("The session's last turn neither failed nor was cancelled. Send a message, or regenerate.")]
    NothingToRetry,
    #[error("The request has no new message, and its last one has been answered. Send a new one, or regenerate.")]
    NothingNew,
    #[error(
        "The session has no such message. fromMessage is the trackingId of a user's message; activeMessage and feedback take that of any message whose turn has ended."
    )]
    NoMessage,
    #[error("The session's active path has no such form for this tool. form is the toolUseId of the form's component.")]
    NoForm,
    #[error("This form has already been submitted. The session's components say with what.")]
    AlreadySubmitted,
    #[error("The active branch cannot change while a turn runs or is paused. End or answer that turn first.")]
    CannotSwitch,
    #[error("The message's text is larger than 1 MiB. Send less.")]
    MessageTooLong,
    #[error("{0}")]
    InvalidInput(String),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Invalid(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    #[error("That Idempotency-Key was used with another body. Use a new key for a new request.")]
    KeyReused,
    #[error("This user has started too many turns (RATE_LIMIT_TURNS_PER_MINUTE). Try again after Retry-After.")]
    RateLimited(Duration),
    #[error("This user has spent today's tokens (USER_DAILY_TOKEN_LIMIT). Try again after midnight, UTC.")]
    OverBudget(Duration),
    #[error("This user already has {0} running turns (MAX_ACTIVE_TURNS_PER_USER). Wait for one to end, or cancel one.")]
    TooManyTurns(usize),
    #[error("Too many exports are being sent, of this user or in all. Wait for one to end.")]
    TooManyExports,
    #[error("The server is running as many turns as it may (MAX_ACTIVE_TURNS, ulimit -n). Try again shortly.")]
    Overloaded,
    #[error("The server is shutting down. Try again: another node, or its next start, will answer.")]
    Draining,
    /// The cause goes to the log.
    #[error("The database (DATABASE_URL) is unavailable or its disk is full. Try again shortly.")]
    StoreFailed,
    #[error("What was stored for this request is damaged. The server's log names it; other sessions are not affected.")]
    Damaged,
    /// The turn has begun, so the request must not simply be sent again.
    #[error("{why}")]
    CutOff { why: Box<Refusal>, session_id: String, turn: EventId },
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        if error.is_damage() {
            tracing::error!(problem = error.message, "Stored data is damaged");
            return Self::Damaged;
        }
        tracing::warn!(problem = error.message, "The store failed");
        Self::StoreFailed
    }
}
