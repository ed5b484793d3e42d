//! Random walks through a conversation, on each protocol. After every action, what the client drew live is what
//! history gives, and the model was sent exactly the active path.

mod ag_ui;
mod ai_sdk;
mod native;

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::*;

/// What a user can ask for. A question is named by its index among those that are shown.
#[derive(Clone, Debug)]
enum Ask {
    Send(String),
    Edit(usize, String),
    Regenerate(usize),
    Retry,
    Approve(bool),
}

/// A client that keeps what it draws, and never reads history to do so.
trait Screen: Default {
    fn request(&mut self, app: &App, ask: Ask) -> Call;

    /// A request that gives the latest answer, after the first one was cut off.
    fn rejoin(&mut self, app: &App) -> Call;

    async fn draw(&mut self, app: &App, response: Response);

    /// What was drawn live, and what a reload gives.
    async fn both(&mut self, app: &App) -> (Value, Value);

    /// Each question and each text of the assistant, as `role: text`.
    fn lines(&self) -> Vec<String>;
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Send,
    Edit,
    Regenerate,
    Retry,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Answers,
    UsesTool,
    BreaksOnce,
    Pauses,
    FailsAfterTool,
    IsCancelled,
    IsKilled,
}

fn steps() -> impl Strategy<Value = Vec<(Action, Fate, Index)>> {
    use {Action::*, Fate::*};
    let action = prop::sample::select(&[Send, Send, Edit, Regenerate, Retry, Retry][..]);
    let fate = prop::sample::select(
        &[Answers, UsesTool, BreaksOnce, Pauses, Pauses, FailsAfterTool, IsCancelled, IsKilled][..],
    );
    vec((action, fate, any::<Index>()), 12)
}

fn script(fate: Fate, said: &str) -> Vec<Reply> {
    let (tool, answer) =
        (Reply::says(&format!("{said} so")).call("calculate", json!({"expression": "1"})), Reply::says(said));
    match fate {
        Fate::Answers => vec![answer],
        Fate::UsesTool => vec![tool, answer],
        Fate::BreaksOnce => vec![Reply::says("lost").fail(), answer],
        Fate::Pauses => vec![tool.call("get_current_time", json!({}))],
        Fate::FailsAfterTool => vec![tool, Reply::refuses(403, "No.")],
        Fate::IsCancelled => vec![Reply::says(&format!("{said} cut")).hang()],
        Fate::IsKilled => vec![Reply::says(&format!("{said} cut")).hang(), answer],
    }
}

async fn until_cut(app: &App, said: &str) {
    let turn = async || app.get("/sessions/s").await.text.contains(r#""status":"running""#);
    until("the turn to begin", turn).await;
    app.get("/chat/stream?sessionId=s").stream().await.until_text(&format!("{said} cut")).await;
}

/// The texts of the model's last request. The server's own notes between messages are in brackets.
fn sent_lines(app: &App) -> Vec<String> {
    let request = app.model.last();
    let texts =
        request.messages.iter().flat_map(|message| message.blocks.iter().map(move |block| (&message.role, block)));
    let texts = texts.filter_map(|(role, block)| if let Block::Text(text) = block { Some((role, text)) } else { None });
    texts.filter(|(_, text)| !text.starts_with('(')).map(|(role, text)| format!("{role}: {text}")).collect()
}

async fn walk<S: Screen>(steps: Vec<(Action, Fate, Index)>) {
    let builder = App::builder().store(Store::Sqlite).provider(Provider::Anthropic).env("HISTORY_MAX_MESSAGES", 1000);
    let builder = builder.env("APPROVAL_REQUIRED_TOOLS", "get_current_time").env("RATE_LIMIT_MAX_TOOL_CALLS", 1000);
    let (mut app, mut screen, mut last_fate) = (builder.start().await, S::default(), Fate::Answers);
    for (number, (action, fate, index)) in steps.into_iter().enumerate() {
        let (question, said) = (format!("q{number}"), format!("a{number}"));
        let questions = screen.lines().iter().filter(|line| line.starts_with("user")).count();
        let ask = match (action, last_fate) {
            _ if questions == 0 => Ask::Send(question),
            (Action::Retry, Fate::Pauses) => Ask::Approve(index.index(2) == 0),
            (Action::Retry, Fate::FailsAfterTool | Fate::IsCancelled) => Ask::Retry,
            (Action::Send | Action::Retry, _) => Ask::Send(question),
            (Action::Edit, _) => Ask::Edit(index.index(questions), question),
            (Action::Regenerate, _) => Ask::Regenerate(index.index(questions)),
        };
        app.model.script(script(fate, &said));

        let request = screen.request(&app, ask.clone()).into_future();
        let response = match fate {
            Fate::IsCancelled => {
                tokio::join!(request, async { (until_cut(&app, &said).await, app.cancel("s").await) }).0
            }
            Fate::IsKilled => {
                tokio::select! {
                    response = request => panic!("{response:?}"),
                    () = until_cut(&app, &said) => {}
                }
                app = app.restart().await;
                screen.rejoin(&app).await
            }
            _ => request.await,
        };
        screen.draw(&app, response).await;
        last_fate = fate;

        let (live, reloaded) = screen.both(&app).await;
        assert_eq!(live, reloaded, "after {ask:?}, {fate:?}");
        let mut shown = screen.lines();
        // The last reply came after the model's last request.
        shown.pop_if(|_| fate != Fate::FailsAfterTool);
        assert_eq!(sent_lines(&app), shown, "after {ask:?}, {fate:?}");
    }
}

fn walks<S: Screen>() {
    let runtime = Runtime::new().unwrap();
    for_all(8, steps(), |steps| runtime.block_on(walk::<S>(steps)));
}

/// Drops all from the question with this index on, and gives that question.
fn cut_at_question(messages: &mut Vec<Value>, index: usize) -> Value {
    let at = (0..messages.len()).filter(|at| messages[*at]["role"] == "user").nth(index).unwrap();
    messages.split_off(at).remove(0)
}

#[test]
fn the_native_view_tells_one_story() {
    walks::<native::Native>();
}

#[test]
fn the_ai_sdk_tells_one_story() {
    walks::<ai_sdk::AiSdk>();
}

#[test]
fn ag_ui_tells_one_story() {
    walks::<ag_ui::AgUi>();
}
