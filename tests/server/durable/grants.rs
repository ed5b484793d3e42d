//! Who else can reach Rejoin's tables on PostgreSQL.

use reqwest::Url;

use crate::support::*;

/// A database with roles of its own. In SQL, `@` stands for the start of their names.
struct Cluster {
    builder: Builder,
    _roles: Roles,
    prefix: String,
}

/// Roles outlive a database, and can be dropped only after it.
struct Roles(Vec<String>);

impl Drop for Roles {
    fn drop(&mut self) {
        administer(format!("DROP ROLE {}", self.0.join(", ")));
    }
}

impl Cluster {
    async fn with(logins: &[&str], groups: &[&str]) -> Self {
        let prefix = format!("test_{}_", uuid::Uuid::new_v4().simple());
        let _roles = Roles(logins.iter().chain(groups).map(|name| format!("{prefix}{name}")).collect());
        let cluster = Self { builder: App::over(Store::Postgres), _roles, prefix };
        for name in logins.iter().chain(groups) {
            let login = if logins.contains(name) { "LOGIN PASSWORD 'test'" } else { "" };
            cluster.execute(&format!("CREATE ROLE @{name} {login}")).await;
        }
        cluster.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC").await;
        cluster
    }

    async fn execute(&self, sql: &str) {
        self.builder.database().execute(&sql.replace('@', &self.prefix)).await;
    }

    async fn count(&self, rows: &str) -> i64 {
        self.builder.database().count(&rows.replace('@', &self.prefix)).await
    }

    /// How many tables, views and sequences a role can do anything with. It knows no list of Rejoin's.
    async fn open_to(&self, role: &str) -> i64 {
        self.count(&format!(
            "pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v', 'm', 'S')
            AND has_table_privilege('@{role}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"
        ))
        .await
    }

    fn logged_in(&self, role: &str, query: &str) -> Builder {
        let mut url = Url::parse(&self.builder.database().url).unwrap();
        url.set_username(&format!("{}{role}", self.prefix)).and(url.set_password(Some("test"))).unwrap();
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        self.builder.clone().env("DATABASE_URL", url)
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn default_grants_open_none_of_our_tables_and_another_programs_keep_theirs() {
    let cluster = Cluster::with(&["owner", "gateway", "reader"], &["web"]).await;
    cluster
        .execute(
            "GRANT ALL ON SCHEMA public TO @owner, @web; ALTER ROLE @gateway NOINHERIT; GRANT @web TO @gateway, @owner;
            SET ROLE @owner;
            ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO @web WITH GRANT OPTION;
            ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO @reader, PUBLIC;
            CREATE TABLE products (name TEXT)",
        )
        .await;

    let nodes = futures_util::future::join_all((0..3).map(|_| cluster.logged_in("owner", "").start())).await;

    nodes[0].ask("s", "hi").await;
    for role in ["web", "gateway", "reader"] {
        assert_eq!(cluster.open_to(role).await, 1, "{role}");
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_database_that_was_open_is_closed_but_for_what_was_granted_on_purpose() {
    let cluster = Cluster::with(&["analyst"], &["web"]).await;
    cluster.execute("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO @web").await;
    cluster.builder.database().execute(include_str!("../fixtures/format-1.sql")).await;
    cluster
        .execute(
            "GRANT SELECT ON messages TO @analyst;
            ALTER TABLE sessions ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON sessions USING (owner = current_user)",
        )
        .await;
    assert_eq!(cluster.open_to("web").await, 7);

    let app = cluster.builder.clone().start().await;

    app.logs("default grants").await;
    assert_eq!((cluster.open_to("web").await, cluster.open_to("analyst").await), (1, 1));
    assert!(!app.history("finished").await.is_empty());
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_role_that_runs_rejoin_on_default_grants_keeps_them() {
    for grantee in ["@app", "@apps", "PUBLIC"] {
        let cluster = Cluster::with(&["owner", "app"], &["apps", "web"]).await;
        cluster
            .execute(&format!(
                "GRANT ALL ON SCHEMA public TO @owner, @app; GRANT @apps TO @app;
                ALTER DEFAULT PRIVILEGES FOR ROLE @owner GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO {grantee}, @web"
            ))
            .await;
        cluster.logged_in("owner", "").start().await.restart().await.kill().await;
        assert_eq!(cluster.open_to("web").await, 0, "{grantee}");

        // Only the owner could take this back.
        cluster.execute("GRANT SELECT ON messages TO @web").await;
        let app = cluster.logged_in("app", "").start().await;

        app.logs("REVOKE ALL ON messages").await;
        app.ask("s", "hi").await;
        app.delete("s").await;
    }
}

#[tokio::test]
#[ignore = "needs POSTGRES_URL"]
async fn a_schema_of_our_own_keeps_clear_of_another_programs_tables() {
    let cluster = Cluster::with(&["rejoin", "shared"], &[]).await;
    cluster.execute("CREATE TABLE sessions (id TEXT); CREATE TABLE format (name TEXT)").await;
    assert_contains(&cluster.builder.clone().refusal().await, "schema of its own");
    let by_url = cluster.logged_in("shared", "options=-c%20search_path%3Dchat");
    assert_contains(&by_url.clone().refusal().await, "search_path");
    cluster.execute("CREATE SCHEMA AUTHORIZATION @rejoin; CREATE SCHEMA chat AUTHORIZATION @shared").await;

    for (builder, schema) in [(cluster.logged_in("rejoin", ""), "@rejoin"), (by_url, "chat")] {
        let app = builder.start().await;
        app.ask("s", "hi").await;
        assert_eq!(app.restart().await.history("s").await.len(), 2);
        assert_eq!(cluster.count(&format!("{schema}.messages")).await, 2);
    }
    assert_eq!(cluster.count("public.sessions").await, 0);
}
