import { PATIENCE_MS } from "./api.js";

/**
 * A stand-in for `fetch` that can tell how much of its body has gone. It gives up when nothing moves.
 * @param {(share: number) => void} onProgress @returns {(path: string, init: RequestInit) => Promise<Response>}
 */
export const uploader = (onProgress) => (path, { method = "POST", headers = {}, body, signal }) =>
  new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const upload = new XMLHttpRequest();
    const hangUp = () => upload.abort();
    let stall = setTimeout(hangUp, PATIENCE_MS);
    signal?.addEventListener("abort", hangUp);
    upload.upload.onprogress = ({ loaded, total }) => {
      clearTimeout(stall);
      stall = setTimeout(hangUp, PATIENCE_MS);
      onProgress(loaded / total);
    };
    upload.onloadend = () => {
      clearTimeout(stall);
      const { status, responseText } = upload;
      if (!status) return reject(new Error("No answer came."));
      const retryAfter = upload.getResponseHeader("Retry-After") ?? "";
      resolve(new Response(responseText || null, { status, headers: { "Retry-After": retryAfter } }));
    };
    upload.open(method, path);
    for (const [name, value] of Object.entries(headers)) upload.setRequestHeader(name, value);
    upload.send(/** @type {string} */ (body));
  });
