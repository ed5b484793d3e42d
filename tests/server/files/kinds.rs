//! Files as people really have them.

use image::{
    Frame, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage,
    codecs::{gif::GifEncoder, jpeg::JpegEncoder},
};
use serde_json::json;

use crate::support::{samples::*, *};

fn image_sent(app: &App) -> RgbImage {
    image::load_from_memory(app.files_sent().last().unwrap()).unwrap().into_rgb8()
}

#[tokio::test]
async fn a_photo_that_is_stored_sideways_is_sent_upright() {
    let red_on_the_left = RgbImage::from_fn(64, 32, |x, _| Rgb(if x < 32 { [255, 0, 0] } else { [0, 0, 255] }));
    let (mut photo, app) = (Vec::new(), App::start().await);
    let mut encoder = JpegEncoder::new(&mut photo);
    // One tag: to be turned a quarter clockwise.
    encoder.set_exif_metadata(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0".into()).unwrap();
    encoder.encode_image(&red_on_the_left).unwrap();

    app.attach("s", [attachment("IMG_1.JPG", &photo)]).await.ok();

    let sent = image_sent(&app);
    assert_eq!((sent.dimensions(), sent[(16, 8)][0] > 200, sent[(16, 56)][2] > 200), ((32, 64), true, true));
    assert_eq!(app.get(&app.file_of("s", 0).await.1).await.bytes, photo);
}

#[tokio::test]
async fn what_is_too_large_or_moves_is_fitted_and_transparency_becomes_white() {
    let app = App::start().await;
    let long_screenshot = RgbaImage::from_fn(20, 9000, |x, _| Rgba([0, 0, 0, if x < 10 { 255 } else { 0 }]));
    app.attach("long", [attachment("page.png", encoded(long_screenshot, ImageFormat::Png))]).await.ok();
    let sent = image_sent(&app);
    assert_eq!((sent.height(), sent[(2, 9)], sent[(15, 9)]), (8000, Rgb([0; 3]), Rgb([255; 3])));

    app.attach("heavy", [attachment("noise.png", encoded(noise(1200, 1100, 1), ImageFormat::Png))]).await.ok();
    assert_eq!((image_sent(&app).dimensions(), &*app.model.last().files()[0].media_type), ((1200, 1100), "image/jpeg"));

    let mut moving = Vec::new();
    let frames = [0, 255].map(|shade| Frame::new(RgbaImage::from_pixel(4, 4, Rgba([shade, shade, shade, 255]))));
    GifEncoder::new(&mut moving).encode_frames(frames).unwrap();
    app.attach("moving", [attachment("blink.gif", moving)]).await.ok();
    assert_eq!((image_sent(&app)[(0, 0)], &*app.model.last().files()[0].media_type), (Rgb([0; 3]), "image/png"));
}

#[tokio::test]
async fn the_content_decides_the_type_and_a_name_may_be_in_any_script() {
    let app = App::start().await;
    for (session, format) in [ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP].into_iter().enumerate() {
        let (session, bytes) = (session.to_string(), encoded(noise(8, 8, 1), format));
        let wrapped = format!("data:image/png;base64,{}", base64(&bytes).replace('A', "A\r\n"));
        let posted =
            json!({"name": "C:\\fakepath\\\"请求\"\u{202e}\r\n.pdf", "mediaType": "application/pdf", "data": wrapped});

        app.chat(json!({"sessionId": session, "attachments": [posted]})).await.ok();

        let (file, url) = app.file_of(&session, 0).await;
        assert_eq!((&file["mediaType"], &file["size"]), (&json!(format.to_mime_type()), &json!(bytes.len())));
        assert_eq!((app.files_sent(), &app.session(&session).await["title"]), (vec![bytes], &json!("\"请求\".pdf")));
        let disposition = "attachment; filename*=UTF-8''%22%E8%AF%B7%E6%B1%82%22.pdf";
        assert_eq!(app.get(&url).await.header("content-disposition"), Some(disposition));
    }
}

#[tokio::test]
async fn a_table_reads_the_same_however_excel_saved_it() {
    let (app, table) =
        (App::start().await, "Name;Stadt;Preis\r\nJürgen Müller;Köln;12 €\r\nFrançois;Düsseldorf;7 €\r\n");
    let utf_16: Vec<_> = format!("\u{feff}{table}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = encoding_rs::WINDOWS_1252.encode(table).0.into_owned();
    for (session, saved) in
        [("utf-8", table.into()), ("mark", format!("\u{feff}{table}").into()), ("utf-16", utf_16), ("windows", windows)]
    {
        app.attach(session, [json!({"name": "list.csv", "mediaType": "text/csv", "data": base64(&saved)})]).await.ok();

        assert_contains(&app.model.last().transcript()[0], &format!("\"list.csv\" begins.)\n{table}"));
        assert_eq!(app.get(&app.file_of(session, 0).await.1).await.bytes, saved);
    }
}

#[tokio::test]
async fn a_page_or_a_drawing_is_never_served_as_something_that_runs() {
    let app = App::start().await;
    let drawing =
        json!({"name": "a.svg", "mediaType": "image/svg+xml", "data": base64("<svg><script>go()</script></svg>")});
    app.attach("s", [drawing]).await.ok();

    let response = app.get(&app.file_of("s", 0).await.1).await;

    assert_eq!(
        (response.header("content-type"), response.header("x-content-type-options")),
        (Some("text/plain"), Some("nosniff"))
    );
    assert_contains(response.header("content-security-policy").unwrap(), "sandbox");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_refused_by_name_with_what_to_send_and_nothing_is_stored() {
    let (app, elsewhere) = (App::start().await, Api::answering(200, json!({})));
    let mut huge = encoded(noise(1, 1, 1), ImageFormat::Gif);
    huge[6..10].copy_from_slice(&[60_000_u16.to_le_bytes(); 2].concat());
    let word = [&b"PK\x03\x04"[..], &[0; 26], b"word/document.xml", &[0; 100]].concat();
    let cases = [
        (attachment("a.jpg", [&b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"[..], &[0; 40]].concat()), "as JPEG or PNG"),
        (attachment("a.docx", word), "as PDF"),
        (attachment("a.bin", [7, 0, 0, 9]), "a PDF or a text file"),
        (attachment("huge.gif", huge), "64 megapixels"),
        (attachment("cut.png", &png(1)[..100]), "damaged"),
        (attachment("empty.txt", ""), "empty"),
        (json!({"name": "a.png", "data": "%%%"}), "Base64"),
        (json!({"name": "b.png", "data": elsewhere.url}), "no URL is fetched"),
        (json!({"name": "c.png", "url": elsewhere.url}), "no URL is fetched"),
    ];
    for (file, advice) in cases {
        let refusal = app.attach("s", [attachment("fine.png", png(1)), file.clone()]).await.refused(400);

        assert_eq!(refusal["code"], "unsupported_attachment");
        [string(&file["name"]), advice].iter().for_each(|part| assert_contains(string(&refusal["error"]), part));
    }
    let eleven = (0..11).map(|number| attachment(&format!("{number}.png"), png(number)));
    assert_contains(string(&app.attach("s", eleven).await.refused(400)["error"]), "\"10.png\" is one too many");
    let halves = ["a.txt", "b.txt"].map(|name| attachment(name, "x".repeat(600_000)));
    assert_contains(string(&app.attach("s", halves).await.refused(413)["error"]), "b.txt");
    assert_eq!(
        (app.get("/sessions/s").await.status, elsewhere.requests().len(), app.model.requests().len()),
        (404, 0, 0)
    );
}

#[tokio::test]
async fn with_an_input_policy_only_text_is_taken_and_it_is_stored_as_the_policy_left_it() {
    let policy = Api::serving(|request| {
        let masked = string(&request.json()["content"]).replace("4111", "****");
        let action = if masked.contains("****") { "transform" } else { "proceed" };
        Answer::json(json!({"action": action, "content": masked}))
    });
    let app =
        App::builder().env("POLICY_WEBHOOK_URL", &policy.url).env("MODERATION_BLOCKED_TERMS", "falcon").start().await;
    assert_contains(string(&app.attach("s", [attachment("a.png", png(1))]).await.refused(400)["error"]), "ATTACHMENTS");
    for blocked in [attachment("falcon.txt", "Hello"), attachment("a.txt", "a falcon")] {
        assert_eq!(app.attach("s", [blocked]).await.ok()["stopReason"], "guardrailIntervened");
    }

    app.attach("s", [attachment("card 4111.txt", "It is 4111.")]).await.ok();

    let (file, url) = app.file_of("s", 0).await;
    assert_eq!((&file["name"], &*app.get(&url).await.text), (&json!("card ****.txt"), "It is ****."));
    assert_eq!((app.model.requests().len(), app.model.last().text.contains("4111")), (1, false));
}

#[tokio::test]
async fn the_setting_overrides_the_policies() {
    for (setting, statuses) in [("all", [200, 200]), ("none", [400, 400])] {
        let app = App::builder().env("MODERATION_BLOCKED_TERMS", "falcon").env("ATTACHMENTS", setting).start().await;
        let [image, text] = [attachment("a.png", png(1)), attachment("a.txt", "Hello")];

        assert_eq!([app.attach("s", [image]).await.status, app.attach("s", [text]).await.status], statuses);
        assert_eq!(app.get("/status").await.ok()["attachments"], setting);
    }
}
