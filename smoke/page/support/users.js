import { createHmac } from "node:crypto";
import { chatOn, expect } from "./fixtures.js";

export const JWT_SECRET = "a-secret-for-the-page-tests-0123456789";

let issued = 0;

/** No two tokens are the same, as with an identity provider's. */
export function tokenOf(sub, seconds = 3600) {
  const parts = [
    { alg: "HS256", typ: "JWT" },
    { sub, exp: Math.floor(Date.now() / 1000) + seconds, jti: String(issued++) },
  ];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", JWT_SECRET).update(signed).digest("base64url")}`;
}

export const credentialField = (page) => page.getByLabel("API key or token");

export async function offer(page, credential, { remember = false } = {}) {
  await credentialField(page).fill(credential);
  await page.getByLabel("Remember on this device").setChecked(remember);
  await chatOn(page).button("Sign in").click();
}

export async function signIn(page, credential, options) {
  await offer(page, credential, options);
  await expect(chatOn(page).box).toBeVisible();
}

/** From now on the server gets an expired token in place of this one, so that no test waits for the clock. */
export function expire(context, credential) {
  return context.route("**/*", (route) => {
    const headers = route.request().headers();
    if (headers.authorization !== `Bearer ${credential}`) return route.fallback();
    return route.fallback({ headers: { ...headers, authorization: `Bearer ${tokenOf("expired", -3600)}` } });
  });
}

/** All that a tab shows or keeps, as one text. */
const contentsOf = (page) =>
  page.evaluate(() =>
    JSON.stringify([
      location.href,
      document.documentElement.outerHTML,
      Array.from(document.querySelectorAll("input, textarea"), ({ value }) => value),
      history.state,
      sessionStorage,
      localStorage,
    ]),
  );

/** Waits until a tab has none of these texts. One that is loading has no answer yet. */
export const expectNoTrace = (page, traces) =>
  expect(async () => {
    const contents = await contentsOf(page);
    expect(traces.filter((trace) => contents.includes(trace))).toEqual([]);
  }).toPass({ timeout: 30_000 });
