//! `EVENT_RETENTION_MS` and `SESSION_TTL_MS`.

use serde_json::json;

use crate::support::*;

async fn events_expire(app: &App, session: &str) {
    until("the events to expire", async || app.resume(session, 0).status().await == 410).await;
}

on_every_store!(
    async fn a_finished_turns_events_and_key_expire_and_all_else_stays(store: Store) {
        let app = App::over(store).env("EVENT_RETENTION_MS", 1000).env("APPROVAL_REQUIRED_TOOLS", "calculate");
        let app = app.start().await;
        app.model.script([Reply::calculates(&["6*7"])]);
        let paused = app.ask("paused", "go").await;
        let earlier = app.turn("running", "one").await;
        let (running, gate) = app.hold("running").await;
        let keyed = || app.chat(json!({"sessionId": "s", "message": "one"})).header("idempotency-key", "key-1");
        keyed().await.ok();

        for session in ["paused", "s"] {
            events_expire(&app, session).await;
        }

        assert_eq!(app.resume("s", 2).await.refused(410)["code"], "events_expired");
        app.get("/sessions/s/events?lastEventId=2").await.refused(410);
        assert_eq!(app.history("s").await, ["user: one", "assistant: echo: one"]);
        let session = app.session("s").await;
        let last_id = session["lastEventId"].as_u64().unwrap();
        assert_eq!(app.resume("s", last_id).await.status, 204);
        let mut follower = app.get(string(&session["eventsUrl"])).stream().await;
        let mut kept = app.get("/sessions/s/events").stream().await;
        assert_eq!(keyed().await.ok()["turnId"], last_id + 1, "the key went with its events");
        for follower in [&mut follower, &mut kept] {
            assert_eq!(follower.until_event("done").await[0].id, last_id + 1);
        }

        assert_eq!(app.session("paused").await["interrupts"], paused["interrupts"]);
        assert_eq!(app.chat(answers(&paused, true)).await.ok()["toolCallsUsed"], json!(["calculate"]));

        let replay = app.resume("running", earlier.last_id()).stream().await;
        gate.open();
        assert_eq!(replay.rest().await, running.rest().await);
    }

    async fn an_idle_session_expires_and_a_running_one_does_not(store: Store) {
        let app = App::over(store).env("SESSION_TTL_MS", 2500).secured().start().await;
        let backend = app.caller(BACKEND_KEY);
        let (running, gate) = backend.hold("running").await;
        backend.chat(json!({"sessionId": "s", "message": "one", "userId": "u1"})).await.ok();
        let old_url = string(&backend.session("s").await["eventsUrl"]).to_owned();
        let follower = app.get(&old_url).stream().await;

        until("the session to expire", async || backend.get("/sessions/s").await.status == 404).await;

        assert_eq!(follower.rest().await, []);
        assert_eq!(each(&backend.get("/sessions").await.ok()["sessions"], "id"), ["running"]);
        assert_eq!(app.caller(&user_token(json!({"sub": "u2"}))).ask("s", "afresh").await["turnId"], 1);
        assert_eq!(app.model.last().transcript(), ["user: afresh"]);
        assert_eq!(app.get(&old_url).status().await, 401);
        gate.open();
        assert_eq!(running.rest().await.done()["reply"], "so far, and on");
    }
);
