//! What a model gets of a conversation's files.

use serde_json::json;

use crate::support::{samples::*, *};

fn has(request: &ModelRequest, bytes: &[u8]) -> bool {
    request.files().iter().any(|file| file.bytes == bytes)
}

#[tokio::test]
async fn each_api_gets_files_unchanged_in_every_turn_and_no_event_holds_them() {
    for provider in Provider::ALL {
        let (app, files) = (App::on(provider).await, [png(1), pdf("one"), pdf("two")]);
        let attachments = files.each_ref().map(|bytes| attachment("the_same.name", bytes));

        let events = app.post("/chat/stream", json!({"sessionId": "s", "attachments": attachments})).events().await;
        assert_eq!(app.files_sent(), files, "{provider:?}");
        app.ask("s", "And?").await;

        assert_eq!(app.files_sent(), files, "{provider:?}");
        assert_lacks(&events.dump(), &base64(&files[0]));
    }
}

#[tokio::test]
async fn an_image_in_an_mcp_result_is_stored_and_sent_on_each_api() {
    let image = |data: &str| json!({"type": "image", "mimeType": "image/png", "data": data});
    let content = json!([{"type": "text", "text": "Here."}, image(&base64(png(1))), image("QklOQVJZ")]);
    let mcp = Mcp::builder(Era::Handshake).tool("shoot", Outcome::Result(json!({"content": content}))).start();
    let llama = App::builder().env("BEDROCK_MODEL_ID", "us.meta.llama4-scout-17b-instruct-v1:0");
    for builder in Provider::ALL.map(|provider| App::builder().provider(provider)).into_iter().chain([llama]) {
        let app = builder.mcp(&mcp).start().await;
        app.model.script([Reply::calls_each(&["shoot"])]);

        let events = app.turn("s", "go").await;

        assert_eq!(app.files_sent(), [png(1)]);
        assert_contains(&app.model.last().text, "image 2 not shown");
        assert_lacks(&events.dump(), &base64(png(1)));
        let file = &events.named("toolResultEvent")[0]["result"]["toolResult"]["content"][1]["file"];
        assert_eq!(app.get(&format!("/sessions/s/files/{}", string(&file["fileId"]))).await.bytes, png(1));
    }
    let guarded = App::builder().mcp(&mcp).env("MODERATION_BLOCKED_TERMS", "falcon").start().await;
    guarded.model.script([Reply::calls_each(&["shoot"])]);
    guarded.ask("s", "go").await;
    assert_eq!((guarded.files_sent().len(), guarded.model.last().results()[0].contains("not shown")), (0, true));
}

#[tokio::test]
async fn only_the_refused_file_gives_way_to_a_note_and_the_user_is_told_once() {
    let refusals =
        [(400, "Bad request."), (500, "image input is not supported"), (404, "No endpoints support image input")];
    for (status, words) in refusals {
        let app = App::on(Provider::OpenAi).await;
        app.model.respond(move |request| has(request, &png(2)).then(|| Reply::refuses(status, words)));
        app.attach("s", [attachment("old.png", png(0))]).await.ok();

        let done = app.attach("s", [attachment("good.png", png(1)), attachment("bad.png", png(2))]).await.ok();

        assert_eq!(app.files_sent(), [png(0), png(1)]);
        assert_contains(&app.model.last().text, "A file is left out here");
        assert_eq!(
            done["notices"],
            json!(["The model did not get the file \"bad.png\", since the model's service refused it."])
        );
        assert_eq!(app.session("s").await["turns"][1]["interventions"][0]["reason"], done["notices"][0]);
        let asked = app.model.requests().len();
        assert_eq!((app.ask("s", "hi").await.get("notices"), app.model.requests().len()), (None, asked + 1));
    }
}

#[tokio::test]
async fn a_refusal_that_is_not_about_a_file_costs_no_file() {
    let app = App::start().await;
    app.model.respond(|request| (request.question() == "Look").then(|| Reply::refuses(400, "Bad request.")));
    app.attach("s", [attachment("a.png", png(1))]).await.refused(502);
    app.model.respond(|_| None);

    app.chat(json!({"sessionId": "s", "retry": true})).await.ok();

    assert_eq!(app.files_sent(), [png(1)]);
}

#[tokio::test]
async fn a_file_that_overflows_the_model_is_cut_or_left_out_and_the_rest_stays() {
    let app = App::start().await;
    let overflows = |request: &ModelRequest| has(request, &pdf("long")) || request.text.len() > 50_000;
    app.model.respond(move |request| overflows(request).then(|| Reply::refuses(400, "Input is too long.")));
    app.ask("s", "My name is Ada.").await;

    let done = app.attach("s", [attachment("book.pdf", pdf("long"))]).await.ok();
    assert_contains(string(&done["notices"][0]), "book.pdf");
    assert_contains(&app.model.last().text, "Ada");

    let done = app.attach("t", [attachment("log.txt", "A line.\n".repeat(20_000))]).await.ok();
    assert_contains(string(&done["notices"][0]), "only the start of the file \"log.txt\"");
    assert_contains(&app.model.last().text, "call recall with");
}

#[tokio::test]
async fn a_request_keeps_to_the_services_counts_and_the_oldest_go_in_one_step() {
    let app = App::builder().env("CONTEXT_MAX_TOKENS", 200_000).start().await;
    let mut counts = Vec::new();
    for turn in 0..8 {
        let done = app.attach("s", (0..4).map(|number| attachment("a.png", png(turn * 4 + number)))).await.ok();
        assert_eq!((done.get("notices"), app.files_sent().pop()), (None, Some(png(turn * 4 + 3))));
        counts.push(app.files_sent().len());
    }
    assert_eq!(counts, [4, 8, 12, 16, 20, 13, 17, 10]);

    let large = attachment("large.pdf", pdf(&"x".repeat(4_500_000)));
    let small = (1..=6).map(|number| attachment(&format!("{number}.pdf"), pdf(&number.to_string())));
    let done = app.attach("t", [large].into_iter().chain(small)).await.ok();
    assert_eq!((app.files_sent().len(), items(&done["notices"]).len()), (5, 2));
    assert_contains(&done["notices"].to_string(), "6.pdf");
}

#[tokio::test]
async fn old_files_leave_with_their_turns_and_recall_brings_them_back() {
    let app = App::builder().small_context().start().await;
    app.attach("s", [attachment("shot.png", png(1)), attachment("notes.txt", "The code is quokka.")]).await.ok();
    app.talk("s", 0..3).await;
    app.summaries("written", 1).await;
    let id = app.file_of("s", 0).await.0["fileId"].take();
    assert_contains(&app.summary_requests()[0].text, &format!("shot.png (id {})", string(&id)));
    let asked = app.model.requests().len();
    app.model.script([Reply::calls("recall", json!({"id": id})).call("recall", json!({"query": "code"}))]);

    app.ask("s", "What was in it?").await;

    assert_eq!((app.model.requests()[asked].files(), app.files_sent()), (vec![], vec![png(1)]));
    assert_contains(&app.model.last().results()[1], "quokka");
}
