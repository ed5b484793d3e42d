//! Files are kept with their session, once.

use serde_json::json;

use crate::support::{samples::*, *};

on_every_store!(
    async fn only_those_who_may_read_the_session_get_a_file_and_it_goes_with_the_session(store: Store) {
        let app = App::over(store).secured().start().await;
        let (alice, bob) = (app.user("alice"), app.user("bob"));
        alice.attach("s", [attachment("a.png", png(1))]).await.ok();
        bob.ask("own", "hi").await;
        let (file, url) = alice.file_of("s", 0).await;

        let response = alice.get(&url).await;
        assert_eq!((&response.bytes, response.header("content-type")), (&png(1), Some("image/png")));
        assert_eq!(alice.get(&url).header("if-none-match", response.header("etag").unwrap()).await.status, 304);
        assert_eq!(bob.get(&url).await.refused(404)["code"], "session_not_found");
        assert_eq!(bob.get(&url.replace("/s/", "/own/")).await.refused(404)["code"], "file_not_found");
        bob.attach("own", [json!({"fileId": file["fileId"]})]).await.refused(400);

        alice.delete("s").await;
        alice.ask("s", "A new session under the same id.").await;
        assert_eq!(alice.get(&url).await.refused(404)["code"], "file_not_found");
    }

    async fn an_edit_keeps_the_files_that_it_names_and_no_other(store: Store) {
        let app = App::with(store).await;
        app.attach("s", [attachment("a.png", png(1)), attachment("b.png", png(2))]).await.ok();
        let (kept, edited) = (json!({"fileId": app.file_of("s", 0).await.0["fileId"]}), app.message_id("s", 0).await);

        app.chat(json!({"sessionId": "s", "message": "This one", "fromMessage": edited, "attachments": [kept]}))
            .await
            .ok();

        assert_eq!(app.files_sent(), [png(1)]);
    }
);

on_databases!(
    async fn a_file_is_one_row_that_outlives_a_kill_and_a_refused_write_leaves_none(store: Store) {
        let app = App::over(store).short_lease().start().await;
        let body = json!({"sessionId": "s", "attachments": [attachment("a.png", png(1))]});
        app.builder.database().unwritable_during(async { app.chat(body.clone()).await.refused(503) }).await;
        assert_eq!(app.builder.database().count("files").await, 0);
        app.model.script([Reply::says("Half").hang()]);
        app.post("/chat/stream", body.clone()).stream().await.until_text("Half").await;

        let app = app.restart().await;
        app.model.asked(2).await;
        assert_eq!(app.files_sent(), [png(1)]);
        app.chat(body).await.ok();

        assert_eq!((app.builder.database().count("files").await, app.files_sent().len()), (1, 2));
        app.delete("s").await;
        assert_eq!(app.builder.database().count("files").await, 0);
    }

    async fn a_file_that_is_lost_spoils_nothing(store: Store) {
        let app = App::with(store).await;
        app.attach("s", [attachment("a.png", png(1))]).await.ok();
        app.builder.database().execute("DELETE FROM files").await;

        assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");
        assert_contains(&app.model.last().text, "no longer stored");
    }
);

#[tokio::test]
async fn files_count_towards_the_memory_stores_bound() {
    let app = App::builder().env("MEMORY_STORE_MAX_BYTES", 1 << 20).start().await;
    let file = |number: usize| attachment("a.pdf", pdf(&number.to_string().repeat(400_000)));
    for number in 0..3 {
        app.attach(&number.to_string(), [file(number)]).await.ok();
    }
    assert_eq!(each(&app.get("/sessions").await.ok()["sessions"], "id"), ["2", "1"]);

    let (_, oldest) = app.file_of("2", 0).await;
    for number in 3..6 {
        app.attach("2", [file(number)]).await.ok();
    }
    assert_eq!((app.get(&oldest).await.status, app.files_sent().last().unwrap()[12]), (404, b'5'));
}

#[tokio::test]
async fn an_idempotency_key_covers_the_files() {
    let app = App::start().await;
    let send = |seed| app.attach("s", [attachment("a.png", png(seed))]).header("idempotency-key", "k");

    assert_eq!(send(1).await.ok(), send(1).await.ok());
    assert_eq!(send(2).await.refused(422)["code"], "idempotency_key_reused");
}
