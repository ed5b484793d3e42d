// The bytes of files that have not been sent, in IndexedDB. Where there is none, they last as long as the page.
import { signIn } from "./sign-in.js";

const DATABASE = `rejoin:${location.pathname}`;
const KEPT_MS = 7 * 86_400_000;

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const resultOf = (request) =>
  new Promise((resolve, onerror) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror }));

/** @template T @param {(files: IDBObjectStore) => Promise<T>} action */
async function withFiles(action) {
  /** @type {IDBDatabase | undefined} */
  let database;
  try {
    const opening = indexedDB.open(DATABASE);
    opening.onupgradeneeded = () => opening.result.createObjectStore("files", { keyPath: "id" });
    database = await resultOf(opening);
    return await action(database.transaction("files", "readwrite").objectStore("files"));
  } catch {
    return undefined;
  } finally {
    database?.close();
  }
}

export const fileShelf = {
  /** @param {string} id @param {Blob} bytes */
  put: (id, bytes) =>
    withFiles(async (files) => void (signIn.ended || files.put({ id, bytes, owner: signIn.id, at: Date.now() }))),
  /** @param {string} id @returns {Promise<Blob | undefined>} */
  get: (id) => withFiles(async (files) => (await resultOf(files.get(id)))?.bytes),
  /** @param {string} id */
  remove: (id) => withFiles((files) => resultOf(files.delete(id))),
  /** Removes those of another sign-in, and those that a closed tab left long ago. */
  sweep: () =>
    withFiles(async (files) => {
      for (const { id, owner, at } of await resultOf(files.getAll())) {
        if (owner !== signIn.id || at < Date.now() - KEPT_MS) files.delete(id);
      }
    }),
};
