// Builds the page and serves it, in front of a Rejoin that has the tools of the expenses example.
import { execSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expenseTracker } from "../expenses/tracker.mjs";
import { runPrivateRejoin, serve } from "../launch.mjs";

const root = fileURLToPath(new URL(".", import.meta.url));
if (!existsSync(`${root}/node_modules`)) execSync("npm ci", { cwd: root, stdio: "inherit" });
const { build, preview } = await import("vite");
await build({ root, logLevel: "warn" });

const key = randomUUID();
const rejoin = await runPrivateRejoin(new URL("../expenses/tools.json", import.meta.url), {
  EXPENSES_URL: await serve(expenseTracker(key)),
  EXPENSES_KEY: key,
  APPROVAL_REQUIRED_TOOLS: "add_expense",
  SYSTEM_PROMPT: "You keep track of the user's expenses with the tools. Answer briefly.",
});

const [host, port] = ["127.0.0.1", Number(process.env.PORT ?? 3000)];
try {
  await preview({ root, preview: { host, port, strictPort: true, proxy: { "/ai-sdk": rejoin, "/sessions": rejoin } } });
  console.log(`The chat is at http://${host}:${port}`);
} catch (error) {
  console.error(String(error));
  process.exitCode = 1;
  // As Ctrl-C does, this also stops Rejoin.
  process.kill(process.pid, "SIGINT");
}
