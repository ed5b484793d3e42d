// Stands in for your identity provider: it signs users' tokens, and checks them for the shop.
import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";

export const SECRET = randomBytes(32).toString("hex");
const LIFETIME_SECONDS = 24 * 3600;

/** @param {object} value */
const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

/** @param {string} text */
const sign = (text) => `${text}.${createHmac("sha256", SECRET).update(text).digest("base64url")}`;

/** @param {{sub: string, name: string, roles: string[]}} claims */
export function issueToken(claims) {
  const exp = Math.floor(Date.now() / 1000) + LIFETIME_SECONDS;
  return sign(`${encode({ alg: "HS256", typ: "JWT" })}.${encode({ ...claims, exp })}`);
}

/**
 * The user of a token that was signed here and has not expired.
 * @param {string} token
 * @returns {string | undefined}
 */
export function userOf(token) {
  const [header, claims] = token.split(".");
  const [given, right] = [Buffer.from(token), Buffer.from(sign(`${header}.${claims}`))];
  if (given.length !== right.length || !timingSafeEqual(given, right)) return undefined;
  const { sub, exp } = JSON.parse(Buffer.from(claims, "base64url").toString());
  return exp * 1000 > Date.now() ? sub : undefined;
}
