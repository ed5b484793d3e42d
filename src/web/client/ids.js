/** `crypto.randomUUID` is missing on plain HTTP. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** FNV-1a: enough to tell two texts apart, and too short to give either back. Plain HTTP has no `crypto.subtle`.
 * @param {string} text */
export const checksum = (text) =>
  new TextEncoder().encode(text).reduce((sum, byte) => Math.imul(sum ^ byte, 0x01000193), 0x811c9dc5) >>> 0;
