// compose.yaml, as Docker Compose itself reads it. No Docker engine is needed, and no container is started.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { inRepository, setup, test } from "./support/harness.mjs";
import { startPostgres } from "./support/postgres.mjs";

const SECRETS = "POSTGRES_PASSWORD=secret\nAPI_KEYS=key\n";

async function servicesWith(t, dotEnv) {
  const folder = await mkdtemp(join(tmpdir(), "rejoin-compose-"));
  t.after(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, ".env"), dotEnv);
  const args = ["--file", inRepository("compose.yaml"), "--project-directory", folder, "config", "--format", "json"];
  const { stdout } = await promisify(execFile)("docker-compose", args, {
    env: { PATH: process.env.PATH, HOME: folder },
  });
  return JSON.parse(stdout).services;
}

test("the nodes and ports are those that deploy/nginx.conf names, whatever .env says", async (t) => {
  const services = await servicesWith(t, `${SECRETS}PORT=1234\n`);
  const nodes = Object.entries(services).filter(([, service]) => service.build);
  const nginx = await readFile(inRepository("deploy/nginx.conf"), "utf8");
  assert.deepEqual(
    nodes.map(([name, { environment }]) => `${name}:${environment.PORT}`),
    nginx.match(/(?<=server )[\w-]+:\d+/g),
  );
  assert.match(nginx, new RegExp(`listen ${services.nginx.ports[0].target};`));
});

test("a node's settings, with .env's among them, start a server that wants the key", async (t) => {
  const { environment } = (await servicesWith(t, `${SECRETS}BUILTIN_TOOLS=calculate\n`))["rejoin-1"];
  const postgres = await startPostgres(t);
  await postgres.sql("CREATE USER rejoin");
  await postgres.sql("CREATE DATABASE rejoin OWNER rejoin");
  const { PORT, ...settings } = environment;
  const DATABASE_URL = environment.DATABASE_URL.replace("postgres:5432", new URL(postgres.url).host);
  const { server } = await setup(t, { env: { ...settings, HOST: "127.0.0.1", DATABASE_URL } });

  assert.equal((await server.get("/ready")).body.database, "connected");
  assert.equal((await server.get("/mcp/tools")).status, 401);
  const { tools } = (await server.get("/mcp/tools", { authorization: "Bearer key" })).body;
  assert.deepEqual(
    tools.map(({ name }) => name),
    ["calculate"],
  );
});

test("a missing secret is refused by name", async (t) => {
  await assert.rejects(servicesWith(t, "POSTGRES_PASSWORD=secret\n"), /set API_KEYS in \.env/);
  await assert.rejects(servicesWith(t, "API_KEYS=key\n"), /set POSTGRES_PASSWORD in \.env/);
});

test("the image's health check follows the BASE_PATH in .env, however it is written", async (t) => {
  const [, check] = (await readFile(inRepository("Dockerfile"), "utf8")).match(/CMD (curl .*)/);
  for (const written of ["/", "agent", "/agent/"]) {
    const { BASE_PATH } = (await servicesWith(t, `${SECRETS}BASE_PATH=${written}\n`))["rejoin-1"].environment;
    assert.equal(BASE_PATH, written);
    const { server } = await setup(t, { env: { BASE_PATH } });
    const env = { PATH: process.env.PATH, PORT: new URL(server.url).port, BASE_PATH, http_proxy: "http://127.0.0.1:1" };
    const { stdout } = await promisify(execFile)("sh", ["-c", check], { env });
    assert.equal(JSON.parse(stdout).status, "ok");
  }
});
