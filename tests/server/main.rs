//! Black-box tests: each starts the built binary and drives it over HTTP, with fakes on loopback behind it.
//!
//! Those that need PostgreSQL are ignored by default. Each makes a database of its own on the server that it is given:
//! `POSTGRES_URL=postgres://postgres@127.0.0.1:5432/postgres cargo test -- --include-ignored`

mod support;

mod conversation_walk;
mod library;
mod properties;
mod routes;
mod turn;

mod access {
    mod jwks;
    mod keys;
    mod providers;
    mod secrets;
    mod users;
}

mod agents {
    mod choosing;
    mod fallback;
    mod files;
    mod structured;
}

/// What all three stores promise alike.
mod contract {
    mod approval;
    mod branches;
    mod busy;
    mod client_tools;
    mod direct_calls;
    mod expiry;
    mod forms;
    mod front_ends;
    mod history;
    mod idempotency;
    mod ownership;
    mod resume;
    mod retry;
    mod sessions;
}

/// Long conversations, and what they cost.
mod context {
    mod cache;
    mod recall;
    mod summaries;
    mod usage;
}

/// A user's data: finding, rating, exporting and erasing it.
mod data {
    mod erasure;
    mod export;
    mod feedback;
    mod search;
    mod wipe;
}

/// What a database adds.
mod durable {
    mod damage;
    mod deployment;
    mod faults;
    mod grants;
    mod handover;
    mod nodes;
    mod recovery;
    mod removal;
    mod restart;
    mod schema;
    mod stalls;
    mod stored;
}

mod files {
    mod front_ends;
    mod kinds;
    mod models;
    mod storage;
}

mod model {
    mod anthropic;
    mod bedrock;
    mod connections;
    mod families;
    mod history;
    mod openai;
    mod reasoning;
    mod refusals;
    mod responses;
    mod retries;
    mod schemas;
}

/// Rejoin behind OpenAI's API.
mod openai {
    mod completions;
    mod refusals;
    mod responses;
    mod revisions;
}

mod operations {
    mod bodies;
    mod bounds;
    mod check;
    mod connections;
    mod logs;
    mod openapi;
    mod page;
    mod settings;
}

mod policies {
    mod approval;
    mod guardrail;
    mod input;
    mod limits;
    mod output;
    mod webhook;
}

mod tools {
    mod builtin;
    mod call_log;
    mod caller_token;
    mod components;
    mod context;
    mod editors;
    mod fidelity;
    mod file;
    mod http;
    mod mcp;
    mod mcp_faults;
    mod mcp_quirks;
    mod openapi;
    mod openapi_documents;
    mod search;
    mod service;
    mod stdio;
    mod stock;
}
