//! Settings from the environment, `.env` and flags.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_dotenv_file_is_read_as_people_write_it() {
    let file = "\u{feff}export BEDROCK_MODEL_ID=my-model  # optional\r\n\
                # a comment\r\n\
                \r\n\
                MODERATION_BLOCKED_TERMS=bad word, worse\r\n\
                SYSTEM_PROMPT=\"You're #1.\"\r\n\
                RATE_LIMIT_WINDOW_MS=\r\n";
    let app = App::builder().file(".env", file).start().await;

    assert_eq!(app.ask("s", "a bad word").await["stopReason"], "guardrailIntervened");
    app.ask("s", "a good word").await;

    assert_eq!([app.model.last().model, app.model.last().system], ["my-model", "You're #1."]);
}

#[tokio::test]
async fn a_flag_outranks_the_environment_and_that_outranks_dotenv() {
    let app = App::builder()
        .file(".env", "BEDROCK_MODEL_ID=file\nSYSTEM_PROMPT=file\n")
        .env("BEDROCK_MODEL_ID", "environment")
        .env("SYSTEM_PROMPT", "environment")
        .arg("--system-prompt=flag")
        .start()
        .await;

    app.ask("s", "hi").await;

    assert_eq!([app.model.last().model, app.model.last().system], ["environment", "flag"]);
}

#[tokio::test]
async fn aws_credentials_and_region_may_come_from_dotenv() {
    let file = "AWS_REGION=eu-west-1\nAWS_ACCESS_KEY_ID=from-file\nAWS_SECRET_ACCESS_KEY=secret\n";
    let app = App::builder().no_provider().file(".env", file).start().await;

    app.ask("s", "hi").await;

    let request = app.model.last();
    assert_contains(request.header("authorization").unwrap(), "Credential=from-file/");
    assert_contains(request.header("authorization").unwrap(), "/eu-west-1/");
}

#[tokio::test]
async fn the_example_file_works_as_it_is() {
    let example = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/.env.example")).unwrap();
    let app = App::builder().file(".env", example).start().await;
    assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");
}

#[tokio::test]
async fn the_example_file_has_every_setting() {
    let example = include_str!("../../../.env.example");
    let (_, help) = App::builder().arg("--help").run().await;
    let names: Vec<_> = help.split("[env: ").skip(1).filter_map(|rest| rest.split(['=', ']']).next()).collect();
    assert!(names.contains(&"PORT"), "{help}");
    names.iter().for_each(|name| assert_contains(example, &format!("# {name}=")));
}

#[tokio::test]
async fn an_empty_value_means_the_default() {
    let names =
        ["HOST", "BASE_PATH", "MODEL_PROVIDER", "AWS_REGION", "BEDROCK_MODEL_ID", "TEMPERATURE", "MAX_OUTPUT_TOKENS"];
    let names = names.iter().chain(&[
        "DATABASE_URL",
        "API_KEYS",
        "ALLOW_ANONYMOUS",
        "MODERATION_BLOCKED_TERMS",
        "GROQ_API_KEY",
    ]);
    let app = names.fold(App::builder(), |builder, name| builder.env(name, "")).start().await;

    assert_eq!(app.ask("s", "hi").await["reply"], "echo: hi");

    let request = app.model.last();
    assert_eq!(
        (request.model.as_str(), &request.body["inferenceConfig"]),
        ("us.amazon.nova-pro-v1:0", &json!({"maxTokens": 4096}))
    );
}

#[tokio::test]
async fn a_bad_value_stops_the_start_and_is_named() {
    for (name, value) in [
        ("PORT", "70000"),
        ("RATE_LIMIT_WINDOW_MS", "soon"),
        ("MODEL_PROVIDER", "oracle"),
        ("MODEL_MAX_ATTEMPTS", "0"),
        ("TEMPERATURE", "warm"),
        ("BUILTIN_TOOLS", "calculate,teleport"),
        ("MODERATION_SCOPE", "everything"),
        ("MCP_SERVER_URL", "not a url"),
        ("DATABASE_URL", "nonsense"),
        ("DEFAULT_EXECUTION_CONTEXT", "{"),
        ("ALLOW_ANONYMOUS", "perhaps"),
        ("OPENAI_MAX_TOKENS_FIELD", "limit"),
    ] {
        let (status, output) = App::builder().env(name, value).run().await;
        assert!(!status.success() && output.contains(name) && !output.contains("panicked"), "{name}: {output}");
    }
}

#[tokio::test]
async fn a_number_out_of_range_is_told_its_range() {
    for (name, value, range) in [
        ("PORT", "http", "0 to 65535"),
        ("WORKER_THREADS", "0", "1 to 255"),
        ("RATE_LIMIT_TURNS_PER_MINUTE", "0", "from 1 to"),
        ("MAX_OUTPUT_TOKENS", "4k", "from 1 to"),
    ] {
        assert_contains(&App::builder().env(name, value).refusal().await, range);
    }
}

#[tokio::test]
async fn a_port_in_use_stops_the_start_and_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();

    let (status, output) = App::builder().env("PORT", &port).run().await;

    assert!(!status.success());
    assert_contains(&output, &port);
}

#[tokio::test]
async fn help_names_the_settings_and_hides_secrets() {
    let builder =
        App::builder().provider(Provider::OpenAi).env("API_KEYS", "backend-secret").env("MCP_API_KEY", "mcp-secret");

    let (status, output) = builder.arg("--help").run().await;

    assert!(status.success());
    for name in ["MODEL_PROVIDER", "OPENAI_API_KEY", "API_KEYS", "--history-max-messages"] {
        assert_contains(&output, name);
    }
    for secret in ["backend-secret", "mcp-secret", "openai-secret"] {
        assert_lacks(&output, secret);
    }
}

#[tokio::test]
async fn the_provider_is_the_one_that_has_settings() {
    for provider in Provider::ALL {
        let app = App::builder().provider(provider).unset("MODEL_PROVIDER").start().await;
        app.ask("s", "hi").await;
        assert_eq!(app.model.last().provider, provider);
    }
}

#[tokio::test]
async fn settings_for_several_providers_are_an_error_unless_a_bedrock_model_is_named() {
    let several = || {
        let builder = App::builder().unset("MODEL_PROVIDER");
        let url = builder.model.url.clone();
        builder.env("ANTHROPIC_BASE_URL", &url).env("OPENAI_BASE_URL", url)
    };
    let (status, output) = several().run().await;
    assert!(!status.success());
    assert_contains(&output, "MODEL_PROVIDER");

    let app = several().env("BEDROCK_MODEL_ID", "my-model").start().await;
    app.ask("s", "hi").await;
    assert_eq!(app.model.last().provider, Provider::Bedrock);
}

#[tokio::test]
async fn a_server_of_ones_own_needs_no_key() {
    for (provider, key) in [(Provider::Anthropic, "ANTHROPIC_API_KEY"), (Provider::OpenAi, "OPENAI_API_KEY")] {
        let app = App::builder().provider(provider).unset(key).start().await;
        app.ask("s", "hi").await;
        let request = app.model.last();
        assert_eq!((request.header("x-api-key"), request.header("authorization")), (None, None));
    }
}

#[tokio::test]
async fn prompt_output_limit_and_temperature_reach_every_provider() {
    for provider in Provider::ALL {
        let builder = App::builder().provider(provider).env("SYSTEM_PROMPT", "Be brief.");
        let app = builder.env("MAX_OUTPUT_TOKENS", 77).env("TEMPERATURE", 0.5).start().await;

        app.ask("s", "hi").await;

        let (system, body) = (app.model.last().system, app.model.last().body);
        let sent = match provider {
            Provider::Bedrock => body["inferenceConfig"].clone(),
            Provider::Responses => json!({"maxTokens": body["max_output_tokens"], "temperature": body["temperature"]}),
            _ => json!({"maxTokens": body["max_tokens"], "temperature": body["temperature"]}),
        };
        assert_eq!((system.as_str(), sent), ("Be brief.", json!({"maxTokens": 77, "temperature": 0.5})));
    }
}
