//! End users, known by a token that a key of `JWT_JWKS_URL` signs.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

fn key_set(keys: &[Value]) -> Answer {
    Answer::json(json!({"keys": keys}))
}

fn builder(issuer: &Api) -> Builder {
    App::builder().env("JWT_JWKS_URL", &issuer.url).env("JWT_ISSUER", "login").env("JWT_AUDIENCE", "chat")
}

async fn trusting(answer: Answer) -> (App, Api) {
    let issuer = Api::serving(move |_| answer.clone());
    (builder(&issuer).start().await, issuer)
}

async fn status(app: &App, signer: &Signer, kid: &str) -> u16 {
    let token = signer.sign(Some(kid), json!({"sub": "u1", "iss": "login", "aud": "chat"}));
    app.get("/sessions").bearer(&token).status().await
}

#[tokio::test]
async fn a_key_set_needs_both_an_issuer_and_an_audience() {
    let issuer = Api::serving(|_| key_set(&[]));
    for setting in ["JWT_ISSUER", "JWT_AUDIENCE"] {
        assert_contains(&builder(&issuer).unset(setting).refusal().await, setting);
    }
}

#[tokio::test]
async fn the_set_is_fetched_once_and_keys_of_unknown_kinds_do_not_spoil_it() {
    let (rsa, elliptic) = (Signer::rsa(), Signer::elliptic());
    let (app, issuer) = trusting(key_set(&[json!({"kty": "future"}), rsa.jwk("r"), elliptic.jwk("e")])).await;

    let callers = [(&rsa, "r"), (&elliptic, "e")].repeat(4);
    let statuses = join_all(callers.into_iter().map(|(signer, kid)| status(&app, signer, kid))).await;

    assert_eq!((statuses, issuer.requests().len()), (vec![200; 8], 1));
}

#[tokio::test]
async fn only_the_named_key_with_its_own_algorithm_and_the_right_claims_will_do() {
    let (key, other, shared) = (Signer::elliptic(), Signer::elliptic(), Signer::Secret(JWT_SECRET.into()));
    let (app, _issuer) = trusting(key_set(&[key.jwk("a"), other.jwk("b"), shared.jwk("shared")])).await;
    let public_key_as_secret = Signer::Secret(key.jwk("a").to_string());

    for (signer, kid) in [(&other, "a"), (&public_key_as_secret, "a"), (&Signer::Unsigned, "a"), (&shared, "shared")] {
        assert_eq!(status(&app, signer, kid).await, 401);
    }
    for claims in [json!({"sub": "u1", "iss": "login", "aud": "mail"}), json!({"sub": "u1", "aud": "chat"})] {
        app.get("/sessions").bearer(&key.sign(Some("a"), claims)).await.refused(401);
    }
    app.get("/sessions").await.refused(401);
    assert_eq!(status(&app, &key, "a").await, 200);
}

#[tokio::test]
async fn after_a_rotation_the_new_key_works_and_the_old_one_does_not() {
    let (old, new) = (Signer::elliptic(), Signer::elliptic());
    let (app, issuer) = trusting(key_set(&[old.jwk("old")])).await;
    assert_eq!(status(&app, &old, "old").await, 200);

    issuer.answer(key_set(&[new.jwk("new")]));

    until("the new key", async || status(&app, &new, "new").await == 200).await;
    assert_eq!(status(&app, &old, "old").await, 401);
}

#[tokio::test]
async fn made_up_key_ids_neither_flood_the_issuer_nor_lose_the_keys_while_it_is_down() {
    let key = Signer::elliptic();
    let (app, issuer) = trusting(key_set(&[key.jwk("a")])).await;
    assert_eq!(status(&app, &key, "a").await, 200);
    issuer.answer(Answer::default().status(500));

    let statuses = join_all((0..30).map(async |kid| status(&app, &key, &kid.to_string()).await)).await;

    assert!(!statuses.contains(&200) && issuer.requests().len() < 10, "{statuses:?} {}", issuer.requests().len());
    assert_eq!(status(&app, &key, "a").await, 200);
}

#[tokio::test]
async fn an_issuer_that_is_down_at_the_start_admits_nobody_until_it_is_back() {
    let key = Signer::elliptic();
    let (app, issuer) = trusting(Answer::default().status(503)).await;
    assert_eq!(status(&app, &key, "a").await, 503);

    issuer.answer(key_set(&[key.jwk("a")]));

    until("the key set", async || status(&app, &key, "a").await == 200).await;
}

#[tokio::test]
async fn with_a_key_set_for_each_issuer_none_signs_for_another_or_shares_its_users() {
    let signers = [Signer::elliptic(), Signer::elliptic()];
    let issuers = signers.each_ref().map(|signer| Api::answering(200, json!({"keys": [signer.jwk("a")]})));
    let urls = format!("{}/?of=a,b, {}", issuers[0].url, issuers[1].url);
    let builder = builder(&issuers[0]).env("JWT_JWKS_URL", urls);
    for issuers in ["staff", "staff,guests,others", "staff,staff"] {
        assert_contains(&builder.clone().env("JWT_ISSUER", issuers).refusal().await, "JWT_ISSUER");
    }
    let app = builder.env("JWT_ISSUER", "staff, guests").start().await;
    let user =
        |signer: &Signer, iss| app.caller(&signer.sign(Some("a"), json!({"sub": "1", "iss": iss, "aud": "chat"})));

    user(&signers[0], "staff").ask("s", "hi").await;
    user(&signers[1], "guests").ask("g", "hi").await;

    user(&signers[1], "guests").get("/sessions/s").await.refused(404);
    user(&signers[1], "staff").get("/sessions/s").await.refused(401);
    user(&signers[1], "others").get("/sessions").await.refused(401);
    assert_eq!(issuers[0].targets(), ["/?of=a,b"]);
}

#[tokio::test]
async fn an_issuer_or_audience_may_itself_hold_a_comma() {
    let app =
        App::builder().secured().env("JWT_ISSUER", "CN=login,O=shop").env("JWT_AUDIENCE", "chat, web").start().await;
    let token = user_token(json!({"sub": "u1", "iss": "CN=login,O=shop", "aud": "chat, web"}));
    app.get("/sessions").bearer(&token).await.ok();
}
