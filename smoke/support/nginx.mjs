// nginx with deploy/nginx.conf, changed only in its addresses and in where it keeps its files.
import assert from "node:assert/strict";
import { chmodSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { clientOf } from "./client.mjs";
import { freePort, inRepository, isListening, startProcess } from "./processes.mjs";

/**
 * @param {import("./services.mjs").Owner} t
 * @param {number[]} nodePorts two or more
 */
export async function startNginx(t, nodePorts) {
  const folder = mkdtempSync(join(tmpdir(), "rejoin-nginx-"));
  chmodSync(folder, 0o755); // Under root, the workers run as nobody.
  const port = await freePort();
  const temporaryPaths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (kind) => `${kind}_temp_path ${kind};`,
  );
  const [first, ...others] = nodePorts.map((node) => `server 127.0.0.1:${node} max_fails=0;`);
  const changes = {
    "server rejoin-1:3000 max_fails=0;": first,
    "server rejoin-2:3000 max_fails=0;": others.join(" "),
    "listen 8080": `listen 127.0.0.1:${port}`,
    "pid /tmp/nginx.pid": "pid nginx.pid",
    "access_log /dev/stdout": "access_log access.log",
    "http {": `http { ${temporaryPaths.join(" ")}`,
  };
  let configuration = readFileSync(inRepository("deploy/nginx.conf"), "utf8");
  for (const [from, to] of Object.entries(changes)) {
    assert.ok(configuration.includes(from), `deploy/nginx.conf has no "${from}"`);
    configuration = configuration.replace(from, to);
  }
  writeFileSync(join(folder, "nginx.conf"), configuration);

  const nginx = startProcess("nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off;"], {
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
    stopSignal: "SIGTERM",
  });
  t.after(async () => {
    await nginx.stop();
    rmSync(folder, { recursive: true, force: true });
  });
  await nginx.ready(() => isListening(port));
  const accessLog = () => readFileSync(join(folder, "access.log"), "utf8");
  return Object.assign(nginx, clientOf(`http://127.0.0.1:${port}`), { port, accessLog });
}
