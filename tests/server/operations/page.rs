//! How the chat page's files are sent.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_page_is_compressed_and_sent_only_when_it_has_changed_and_a_stream_is_never_compressed() {
    let module = "export default () => 'a component of some length';";
    let app = App::builder().env("COMPONENTS_DIR", "parts").file("parts/own.js", module).start().await;

    for path in ["/", "/assets/main.js", "/components/own.js"] {
        let (plain, packed) = (app.get(path).await, app.get(path).header("accept-encoding", "gzip, br").await);
        assert_eq!((plain.header("content-encoding"), packed.header("content-encoding")), (None, Some("gzip")));
        assert!(plain.header("content-type").unwrap().ends_with("; charset=utf-8"));
        let again = app.get(path).header("if-none-match", packed.header("etag").unwrap()).await;
        assert_eq!((again.status, again.text.as_str(), again.header("vary")), (304, "", Some("accept-encoding")));
    }
    let tag = app.get("/components/own.js").await.header("etag").unwrap().to_owned();
    std::fs::write(app.builder.path("parts/own.js"), "export default 1;").unwrap();
    assert_eq!(app.get("/components/own.js").header("if-none-match", tag).await.text, "export default 1;");

    let stream = app.post("/chat/stream", json!({"message": "hi"})).header("accept-encoding", "gzip").await;
    assert_eq!(stream.header("content-encoding"), None);
    assert_contains(&stream.text, "event: done");
}
