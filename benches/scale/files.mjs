// Large and hostile images, and a kill while files arrive.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { bodyOf, sleep } from "../../smoke/support/harness.mjs";
import { png } from "../../smoke/support/png.mjs";
import { figure } from "../support/figures.mjs";
import { repeat } from "../support/load.mjs";
import { peakMiB, residentMiB } from "../support/usage.mjs";
import { besideAnotherUser } from "./bystander.mjs";
import { DATABASES } from "./databases.mjs";

/** @typedef {import("./scenario.mjs").Scenario} Scenario */

const MAX_SLOWDOWN = 5;
const BOMB_GROWTH_MIB = 16;

/** @type {typeof png} */
const pngInBase64 = (width, height, rows) => Buffer.from(png(width, height, rows).toString("base64"));

/**
 * Noise of two bits a sample, which at 4,000 by 3,000 pixels comes to over 10 MB.
 * @type {(width: number, height: number) => Buffer}
 */
function photo(width, height) {
  const noise = randomBytes((width * 3 + 1) * height).map((byte) => byte & 3);
  return pngInBase64(width, height, noise);
}

/** @type {(url: string, sessionId: string, image: Buffer) => Promise<{status: number, text: string}>} */
async function upload(url, sessionId, image) {
  const parts = [`{"sessionId":"${sessionId}","attachments":[{"name":"photo.png","data":"`, image, '"}]}'];
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const headers = { "content-type": "application/json", "content-length": length };
  const request = http.request(`${url}/chat`, { method: "POST", headers }).on("error", () => {});
  for (const part of parts) request.write(part);
  const [response] = await once(request.end(), "response");
  return { status: response.statusCode, text: await bodyOf(response) };
}

/** @type {Scenario} */
export const photos = {
  title: "An image that claims 60,000 by 60,000 pixels, and twenty photos of 10 MB at once",
  seconds: 300,
  async run(stage) {
    const server = await stage.start();
    const [before, began] = [residentMiB(server.pid), performance.now()];
    const refusal = await upload(server.url, "bomb", pngInBase64(60_000, 60_000, Buffer.alloc(1 << 20)));
    assert.match(`${refusal.status} ${refusal.text}`, /^400 .*too many pixels/);
    stage.show("The false image was refused after", performance.now() - began, "ms");
    stage.atMost("Growth of memory for it", peakMiB(server.pid) - before, BOMB_GROWTH_MIB, "MiB");

    const [image, count] = [photo(4000, 3000), stage.sized(20)];
    const { slowdown, growthMiB } = await besideAnotherUser(stage, server, async () => {
      const sent = performance.now();
      const answers = await repeat(count, count, (i) => upload(server.url, `photo-${i}`, image));
      const what = `${count} photos of ${figure((image.length * 0.75) / 1e6)} MB were answered after`;
      stage.show(what, (performance.now() - sent) / 1000, "s");
      stage.atMost("Photos that were refused", answers.filter(({ status }) => status !== 200).length, 0);
    });
    stage.atMost("The other user's median, as a multiple of the idle one", slowdown, MAX_SLOWDOWN);
    stage.show("Growth of memory at the peak, with the stored photos", growthMiB, "MiB");
  },
};

/** @type {Scenario} */
export const killedUploads = {
  title: "kill -9 while files arrive",
  seconds: 300,
  async run({ owner, sized, start, show, atMost }) {
    const image = photo(1000, 1000);
    for (const [name, open] of Object.entries(DATABASES)) {
      const { url, sql } = await open(owner);
      const settings = { DATABASE_URL: url, LEASE_MS: 500 };
      let [sent, cut] = [0, 0];
      for (let kill = 0; kill < sized(10); kill++) {
        const server = await start({ settings });
        async function keepUploading() {
          for (;;) await upload(server.url, `upload-${sent++}`, image);
        }
        const uploads = [1, 2, 3, 4].map(() => keepUploading().catch(() => cut++));
        await sleep(200 + Math.random() * 400);
        await server.stop();
        await Promise.all(uploads);
      }
      const server = await start({ settings });
      while ((await server.get("/sessions?status=running")).body.sessions.length) await sleep(100);
      const { sessions } = (await server.get("/sessions?limit=1000")).body;
      let lacking = 0;
      for (const { id } of sessions) {
        const [{ file }] = (await server.get(`/sessions/${id}`)).body.messages[0].content;
        const bytes = await (await fetch(`${server.url}/sessions/${id}/files/${file.fileId}`)).arrayBuffer();
        lacking += Number(Buffer.from(bytes).toString("base64") !== image.toString());
      }
      assert.ok(sessions.length > 0, "no upload was stored");
      show(`**${name}**`, `${sent} uploads, ${cut} cut by a kill, ${sessions.length} stored`);
      atMost("Messages without their whole file", lacking, 0);
      const orphans = "SELECT count(*) FROM files WHERE session_key NOT IN (SELECT session_key FROM messages)";
      atMost("Files without a message", Number(await sql(orphans)), 0);
      await server.stop();
    }
  },
};
