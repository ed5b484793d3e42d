//! The manual's recipe for each identity provider, against tokens of the shape that the provider documents.

use serde_json::{Value, json};

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/access.md");

struct Trial {
    app: App,
    signer: Signer,
    mcp: Mcp,
    _issuer: Api,
}

impl Trial {
    /// Takes the settings under a heading as the `.env`. Only the key set's host is moved, to loopback.
    async fn of(provider: &str) -> Self {
        let (_, section) = MANUAL.split_once(&format!("\n### {provider}\n")).unwrap();
        let recipe = section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap();
        let signer = if provider == "Supabase" { Signer::elliptic() } else { Signer::rsa() };
        let mut key = signer.jwk("k+1/=");
        (key["use"], key["key_ops"]) = (json!("sig"), json!(["verify"]));
        let issuer = Api::answering(200, json!({"keys": [key]}));
        assert_contains(recipe, "JWT_JWKS_URL=https://");
        let mcp = Mcp::builder(Era::Handshake).tool("me", Outcome::text("ok")).start();
        let builder = App::builder().tools(json!({"mcpServers": {"ours": {"url": mcp.url, "forwardContext": true}}}));
        let recipe = recipe.replace("JWT_JWKS_URL=https://", &format!("JWT_JWKS_URL={}/", issuer.url));
        Self { app: builder.file(".env", recipe).start().await, signer, mcp, _issuer: issuer }
    }

    /// The context that tools get.
    async fn context(&self, claims: &Value) -> Value {
        let token = self.signer.sign(Some("k+1/="), claims.clone());
        self.app.caller(&token).use_tool("me", json!({})).await.unwrap();
        self.mcp.calls().pop().unwrap()["_meta"]["execution_context"].take()
    }

    /// The token is refused with that claim changed, and the answer names the claim.
    async fn refuses(&self, claims: &Value, name: &str, value: Value) {
        let mut claims = claims.clone();
        claims[name] = value;
        let refusal = self.app.get("/sessions").bearer(&self.signer.sign(Some("k+1/="), claims)).await.refused(401);
        assert_contains(&refusal.to_string(), name);
    }
}

fn staff(user: &str) -> Value {
    json!({"user_id": user, "roles": ["staff"]})
}

#[tokio::test]
async fn auth0() {
    let trial = Trial::of("Auth0").await;
    let token = json!({
        "iss": "https://TENANT.auth0.com/", "sub": "auth0|65f1", "azp": "spa", "scope": "openid profile",
        "aud": ["https://chat.example.com", "https://TENANT.auth0.com/userinfo"], "permissions": ["staff"],
    });

    assert_eq!(trial.context(&token).await, staff("auth0|65f1"));
    trial.refuses(&token, "aud", json!(["https://TENANT.auth0.com/userinfo"])).await;
}

#[tokio::test]
async fn clerk() {
    let trial = Trial::of("Clerk").await;
    let token = json!({
        "iss": "https://APP.clerk.accounts.dev", "sub": "user_2a", "sid": "sess_2b", "azp": "https://app.example.com",
        "nbf": now() - 10, "v": 2, "fva": [7, -1], "o": {"id": "org_2c", "rol": "staff", "slg": "north"},
    });

    let expected = json!({"user_id": "user_2a", "roles": ["staff"], "attributes": {"o.id": "org_2c"}});
    assert_eq!(trial.context(&token).await, expected);
    trial.refuses(&token, "azp", json!("https://other.example.com")).await;
    trial.refuses(&token, "azp", Value::Null).await;
}

#[tokio::test]
async fn cognito() {
    let trial = Trial::of("Cognito").await;
    let iss = "https://cognito-idp.REGION.amazonaws.com/POOL_ID";
    let id = json!({"iss": iss, "sub": "a1-b2", "cognito:groups": ["staff"], "token_use": "id", "aud": "CLIENT_ID"});
    let access = json!({
        "iss": iss, "sub": "a1-b2", "cognito:groups": ["staff"], "token_use": "access", "client_id": "CLIENT_ID",
        "scope": "openid", "version": 2, "username": "user-1",
    });

    assert_eq!([trial.context(&id).await, trial.context(&access).await], [staff("a1-b2"), staff("a1-b2")]);
    trial.refuses(&access, "client_id", json!("another")).await;
    trial.refuses(&access, "aud", json!("https://another.example.com")).await;
}

#[tokio::test]
async fn entra_id() {
    let trial = Trial::of("Entra ID").await;
    let v1 = json!({
        "ver": "1.0", "iss": "https://sts.windows.net/TENANT_ID/", "aud": "api://CLIENT_ID", "appid": "spa",
        "sub": "pairwise-1", "oid": "0a92", "tid": "TENANT_ID", "scp": "chat", "roles": ["staff"],
    });
    let v2 = json!({
        "ver": "2.0", "iss": "https://login.microsoftonline.com/TENANT_ID/v2.0", "aud": "CLIENT_ID", "azp": "CLIENT_ID",
        "sub": "pairwise-2", "oid": "0a92", "tid": "TENANT_ID", "scp": "chat", "roles": ["staff"],
    });

    assert_eq!([trial.context(&v1).await, trial.context(&v2).await], [staff("0a92"), staff("0a92")]);
    trial.refuses(&v2, "iss", json!("https://login.microsoftonline.com/ANOTHER/v2.0")).await;
    trial.refuses(&v2, "aud", json!("00000003-0000-0000-c000-000000000000")).await;
    trial.refuses(&v2, "oid", Value::Null).await;
}

#[tokio::test]
async fn keycloak() {
    let trial = Trial::of("Keycloak").await;
    let token = json!({
        "iss": "https://login.example.com/realms/REALM", "sub": "f3-c4", "typ": "Bearer", "azp": "CLIENT_ID",
        "aud": ["CLIENT_ID", "account"], "realm_access": {"roles": ["staff"]},
        "resource_access": {"CLIENT_ID": {"roles": ["buyer"]}, "account": {"roles": ["manage-account"]}},
    });

    assert_eq!(trial.context(&token).await, json!({"user_id": "f3-c4", "roles": ["staff", "buyer"]}));
    trial.refuses(&token, "aud", json!("account")).await;
}

#[tokio::test]
async fn supabase() {
    let trial = Trial::of("Supabase").await;
    let token = json!({
        "iss": "https://PROJECT.supabase.co/auth/v1", "sub": "d5-e6", "aud": "authenticated", "role": "authenticated",
        "aal": "aal1", "is_anonymous": false, "app_metadata": {"provider": "email", "roles": ["staff"]},
        "user_metadata": {"roles": ["admin"]},
    });

    assert_eq!(trial.context(&token).await, staff("d5-e6"));
    trial.refuses(&token, "iss", json!("supabase")).await;
}

#[tokio::test]
async fn zitadel() {
    let trial = Trial::of("Zitadel").await;
    let mut token = json!({
        "iss": "https://INSTANCE.zitadel.cloud", "sub": "2718", "aud": ["3141@chat", "PROJECT_ID"], "client_id": "3141@chat",
    });
    let roles = json!({"staff": {"1618": "north.example.com"}});

    for roles in [json!([roles]), roles, json!({"staff": true, "admin": false, "owner": null})] {
        token["urn:zitadel:iam:org:project:roles"] = roles;
        assert_eq!(trial.context(&token).await, staff("2718"));
    }
    trial.refuses(&token, "aud", json!(["another"])).await;
}
