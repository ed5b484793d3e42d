// A message's files: those that wait in this browser to be sent, and those that the server has.
import { request, sessionPath } from "./api.js";
import { service } from "./caller.js";
import { ApiError, statusOf } from "./errors.js";
import { fileShelf } from "./file-shelf.js";
import { randomId } from "./ids.js";

/** @import { Attachment } from "../types.js" */

/** The server's limits for one message. What kind a file really is, the server decides. */
export const MAX_FILES = 10;
const MAX_BYTES = 20 << 20;

/** Those that have not been sent, by id. @type {Map<string, Promise<Blob | undefined>>} */
const waiting = new Map();

/** Only kinds that cannot hold a script are drawn. @param {Attachment} file */
export const isPicture = ({ mediaType }) => /^image\/(png|jpeg|gif|webp)$/.test(mediaType);

export const takesFiles = () => (service.status?.attachments ?? "none") !== "none";

/** Why a file cannot join these, if it cannot. @param {File} file @param {Attachment[]} others */
export function whyNot({ name, size, type }, others) {
  if (!takesFiles()) return "This chat does not take files.";
  if (service.status?.attachments === "text" && /^image\/(?!svg)|^application\/pdf/.test(type)) {
    return `“${name}” cannot be attached: this chat takes only text files.`;
  }
  if (others.length >= MAX_FILES) return `A message takes ${MAX_FILES} files, so from “${name}” on they were left out.`;
  if (!size) return `“${name}” is empty.`;
  const total = others.reduce((sum, other) => sum + other.size, size);
  return total > MAX_BYTES && `“${name}” is too large: a message takes ${MAX_BYTES >> 20} MB of files.`;
}

/** Copies a file, since a browser cannot read one that has been moved or saved again. @param {File} picked */
export function takeFile(picked) {
  const { name, size, type } = picked;
  /** @type {Attachment} */
  const file = { fileId: randomId(), name, size, mediaType: type || "application/octet-stream", local: true };
  const copy = picked.arrayBuffer().then((bytes) => new Blob([bytes]), () => undefined);
  waiting.set(file.fileId, copy);
  void copy.then((bytes) => void (bytes && waiting.has(file.fileId) && fileShelf.put(file.fileId, bytes)));
  return { file, read: copy.then(Boolean) };
}

/** @param {Attachment} file */
export function forgetFile({ fileId, local }) {
  waiting.delete(fileId);
  if (local) void fileShelf.remove(fileId);
}

/** The browser has dropped it, or it went with its conversation. */
export class LostFile extends Error {
  /** @param {Attachment} file */
  constructor({ name }) {
    super(`“${name}” is no longer stored. Remove it, and attach it again.`);
  }
}

/** An `img` or a link could not send the credential. @param {Attachment} file @param {AbortSignal} [signal] */
export async function bytesOf(file, signal) {
  const { fileId, local, sessionId = "" } = file;
  if (!local) {
    const response = await request(`${sessionPath(sessionId)}/files/${encodeURIComponent(fileId)}`, { signal });
    return response.blob().catch(() => Promise.reject(new ApiError(0)));
  }
  const bytes = await (waiting.get(fileId) ?? fileShelf.get(fileId));
  if (!bytes) throw new LostFile(file);
  return bytes;
}

/** As a request to this session carries it.
 * @param {Attachment} file @param {string} sessionId @param {AbortSignal} signal */
export async function encode(file, sessionId, signal) {
  if (!file.local && file.sessionId === sessionId) return { fileId: file.fileId };
  const reader = new FileReader();
  const bytes = await bytesOf(file, signal).catch((error) => {
    throw statusOf(error) === 404 ? new LostFile(file) : error;
  });
  await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(bytes));
  const url = String(reader.result);
  return { name: file.name, mediaType: file.mediaType, data: url.slice(url.lastIndexOf(",") + 1) };
}
