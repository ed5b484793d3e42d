//! Sessions with a running turn: the queue, `ifBusy` and cancel.

use futures_util::{
    StreamExt,
    future::{BoxFuture, select_all},
    stream::FuturesUnordered,
};
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::support::*;

const QUEUE: usize = 32;

type Waiting = FuturesUnordered<BoxFuture<'static, Response>>;

async fn fill_queue(app: &App, room: usize, message: &str) -> Waiting {
    fill_queue_with(room, || app.chat(json!({"sessionId": "s", "message": message}))).await
}

/// Sends one request more than there is room for. Its refusal is the only sign that the others, returned, are waiting.
async fn fill_queue_with(room: usize, request: impl Fn() -> Call) -> Waiting {
    let mut waiting: Waiting = (0..=room).map(|_| request().into_future()).collect();
    assert_eq!(waiting.next().await.unwrap().refused(429)["code"], "queue_full");
    waiting
}

on_every_store!(
    async fn queued_turns_run_one_after_another_and_see_those_before(store: Store) {
        let app = App::over(store).env("HISTORY_MAX_MESSAGES", 100).start().await;
        let (_stream, gate) = app.hold("s").await;
        let waiting = fill_queue(&app, QUEUE, "queued").await;
        assert_eq!(app.ask("other", "hi").await["reply"], "echo: hi", "another session does not wait");

        gate.open();

        assert_eq!(waiting.map(|response| response.status).collect::<Vec<_>>().await, [200; QUEUE]);
        let sizes: Vec<_> = app.model.requests()[2..].iter().map(|request| request.messages.len()).collect();
        assert_eq!(sizes, (1..=QUEUE).map(|earlier| 2 * earlier + 1).collect::<Vec<_>>());
    }

    async fn a_cancel_leaves_the_queue_alone_and_a_latecomer_goes_last(store: Store) {
        let app = App::with(store).await;
        let _running = app.hold("s").await;
        let early = fill_queue(&app, QUEUE, "early").await;
        let gate = Gate::default();
        app.model.script([Reply::new().wait(&gate).text("At last.")]);
        app.cancel("s").await;
        until("the next turn", async || app.model.requests().len() == 2).await;
        let late = fill_queue(&app, 1, "late").await;

        gate.open();

        assert_eq!(early.chain(late).map(|response| response.status).collect::<Vec<_>>().await, [200; QUEUE + 1]);
        assert_eq!(app.model.last().transcript().pop().unwrap(), "user: late");
    }

    async fn hanging_up_withdraws_a_queued_request(store: Store) {
        let app = App::with(store).await;
        let (_stream, gate) = app.hold("s").await;
        let body = json!({"sessionId": "s", "message": "withdrawn"}).to_string();
        let head = "POST /chat HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json";
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        // Bare sockets, because the server closing its own end is what shows that it saw the hang-up.
        let mut sockets = Vec::new();
        for _ in 0..=QUEUE {
            let mut socket = TcpStream::connect(("127.0.0.1", app.port)).await.unwrap();
            socket.write_all(request.as_bytes()).await.unwrap();
            sockets.push(socket);
        }
        drop(within("a full queue", select_all(sockets.iter_mut().map(|socket| Box::pin(socket.read_u8())))).await);

        for mut socket in sockets {
            socket.shutdown().await.unwrap();
            within("the server to hang up", socket.read_to_end(&mut Vec::new())).await.unwrap();
        }
        gate.open();
        app.ask("s", "next").await;

        assert_eq!(
            app.history("s").await,
            ["user: hold", "assistant: so far, and on", "user: next", "assistant: echo: next"]
        );
    }

    async fn deleting_a_session_gives_its_queue_404(store: Store) {
        let app = App::with(store).await;
        let _running = app.hold("s").await;
        let waiting = fill_queue(&app, QUEUE, "queued").await;

        app.delete("s").await;

        assert_eq!(waiting.map(|response| response.status).collect::<Vec<_>>().await, [404; QUEUE]);
        app.get("/sessions/s").await.refused(404);
    }

    async fn if_busy_reject_refuses_while_a_tool_runs_and_not_after_done(store: Store) {
        let gate = Gate::default();
        let mcp = Mcp::builder(Era::Handshake).tool("slow", Outcome::After(gate.clone())).start();
        let app = App::over(store).mcp(&mcp).start().await;
        app.model.script([Reply::calls("slow", json!({}))]);
        let stream = app.begin("s", "go").await;
        mcp.called(1).await;
        let again = || app.chat(json!({"sessionId": "s", "message": "again", "ifBusy": "reject"}));

        assert_eq!(again().await.refused(409)["code"], "session_busy");

        gate.open();
        assert_eq!(stream.rest().await.statuses(), ["success"]);
        for _ in 0..20 {
            again().await.ok();
        }
    }

    async fn if_busy_cancel_stops_the_running_turn_first(store: Store) {
        let app = App::with(store).await;
        let (stream, _gate) = app.hold("s").await;

        app.chat(json!({"sessionId": "s", "message": "instead", "ifBusy": "cancel"})).await.ok();

        assert_eq!(stream.rest().await.done()["stopReason"], "cancelled");
        assert_eq!(app.model.last().transcript(), ["user: hold", "assistant: so far", "user: instead"]);
    }

    async fn cancel_aborts_the_model_request_and_keeps_the_text_so_far(store: Store) {
        for provider in Provider::ALL {
            let app = App::over(store).provider(provider).start().await;
            let (stream, _gate) = app.hold("s").await;

            assert_eq!(app.cancel("s").await, json!({"cancelled": true}));

            let events = stream.rest().await;
            assert_eq!([&events.done()["stopReason"], &events.done()["reply"]], ["cancelled", "so far"]);
            app.model.last().released().await;
            assert_eq!(app.history("s").await, ["user: hold", "assistant: so far"]);
            assert_eq!(app.cancel("s").await, json!({"cancelled": false}));
        }
    }

    async fn a_cancel_for_one_turn_stops_no_other(store: Store) {
        let app = App::with(store).await;
        app.ask("s", "one").await;
        let (stream, _gate) = app.hold("s").await;
        let cancel = |turn: u64| app.call(Method::POST, &format!("/sessions/s/cancel?turnId={turn}"));

        assert_eq!(cancel(1).await.ok(), json!({"cancelled": false}));
        assert_eq!(cancel(stream.seen[0].id).await.ok(), json!({"cancelled": true}));
    }

    async fn a_cancel_during_a_tool_call_says_that_its_outcome_is_unknown(store: Store) {
        let mcp = Mcp::builder(Era::Handshake).tool("pay", Outcome::Silence).start();
        let app = App::over(store).mcp(&mcp).start().await;
        app.model.script([Reply::calculates(&["1"]).call("pay", json!({}))]);
        let mut stream = app.begin("s", "go").await;
        stream.until(|seen| seen.named("toolResultEvent").len() == 1).await;
        mcp.called(1).await;

        app.cancel("s").await;

        let events = stream.rest().await;
        assert_eq!((events.statuses(), &events.done()["stopReason"]), (vec!["success", "error"], &json!("cancelled")));
        assert_contains(&events.blocks("toolResult")[1].to_string(), "unknown");
        assert_eq!(app.ask("s", "next").await["reply"], "echo: next");
        assert_eq!(mcp.calls().len(), 1);
    }

    async fn a_queued_message_does_not_refuse_an_approval_that_nobody_has_seen(store: Store) {
        let app = App::over(store).env("APPROVAL_REQUIRED_TOOLS", "calculate").start().await;
        let gate = Gate::default();
        app.model.script([Reply::new().wait(&gate).call("calculate", json!({"expression": "1"}))]);
        let stream = app.begin("s", "go").await;
        let waiting = fill_queue(&app, QUEUE, "queued").await;

        gate.open();

        let codes = waiting.map(|response| response.refused(409)["code"].clone()).collect::<Vec<_>>().await;
        assert_eq!(codes, ["approval_pending"; QUEUE]);
        assert_eq!(app.session("s").await["interrupts"], stream.rest().await.done()["interrupts"]);
    }
);

#[tokio::test]
async fn a_front_ends_retry_that_has_to_wait_still_answers_the_message_that_never_arrived() {
    let app = App::start().await;
    let (_stream, gate) = app.hold("s").await;
    let shown = ["hold", "lost"].map(|text| json!({"role": "user", "parts": [{"type": "text", "text": text}]}));
    let retry = json!({"id": "s", "trigger": "regenerate-message", "messages": shown});
    let waiting = fill_queue_with(QUEUE, || app.post("/ai-sdk/chat", retry.clone())).await;

    gate.open();

    assert_eq!(waiting.map(|response| response.status).collect::<Vec<_>>().await, [200; QUEUE]);
    assert_eq!(
        app.history("s").await,
        ["user: hold", "assistant: so far, and on", "user: lost", "assistant: echo: lost"]
    );
}
