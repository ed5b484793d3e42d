// A message's files, as thumbnails and cards.
import { messageOf } from "../client/errors.js";
import { bytesOf, isPicture } from "../client/files.js";
import { html, useEffect, useLayoutEffect, useState } from "../kit.js";
import { useElement, useProblem } from "./hooks.js";
import { Icon } from "./icons.js";
import { IconButton } from "./widgets.js";

/** @import { Attachment } from "../types.js" */

/** @param {number} bytes */
function sizeOf(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1 << 20 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / (1 << 20)).toFixed(1)} MB`;
}

/** The type keeps a browser from showing, and so running, what it should save.
 * @param {string} name @param {Blob | string} content */
export function saveAs(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A picture's address, once its element has come near the screen. It is asked for again when `attempt` changes.
 * @param {Attachment} file @param {{current: HTMLElement}} element @param {number} attempt
 * @param {(error: unknown) => void} onError */
function usePicture(file, element, attempt, onError) {
  const [url, setUrl] = useState("");
  useEffect(() => {
    if (!isPicture(file)) return;
    const leaving = new AbortController();
    const { signal } = leaving;
    const observer = new IntersectionObserver(async (entries) => {
      if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      const bytes = await bytesOf(file, signal).catch((error) => void (signal.aborted || onError(error)));
      if (!bytes || signal.aborted) return;
      const made = URL.createObjectURL(new Blob([bytes], { type: file.mediaType }));
      signal.addEventListener("abort", () => URL.revokeObjectURL(made));
      setUrl(made);
    });
    observer.observe(element.current);
    return () => {
      leaving.abort();
      observer.disconnect();
    };
  }, [attempt]);
  return url;
}

/** @param {{files: Attachment[], onRemove?: (file: Attachment) => void}} props */
export const Files = ({ files, onRemove }) => files.length > 0 && html`
  <ul class="files" aria-label="Files">
    ${files.map((file) => html`<${Tile} key=${file.fileId} file=${file} onRemove=${onRemove} />`)}
  </ul>`;

/** @param {{file: Attachment, onRemove?: (file: Attachment) => void}} props */
function Tile({ file, onRemove }) {
  const { name, size } = file;
  const item = useElement();
  const [attempt, setAttempt] = useState(0);
  const [problem, setProblem] = useProblem(() => setAttempt(attempt + 1));
  const [view, setView] = useState(/** @type {"small" | "large" | "broken"} */ ("small"));
  const url = usePicture(file, item, attempt, setProblem);
  const drawn = isPicture(file) && view !== "broken" && !problem;

  const download = () => bytesOf(file).then((bytes) => (setProblem(undefined), saveAs(name, bytes)), setProblem);
  return html`
    <li ref=${item}>
      ${drawn
        ? html`
          <button type="button" class="picture" aria-label="View ${name}" title=${name}
            onClick=${() => setView("large")}>
            ${url && html`<img src=${url} alt=${name} decoding="async" onError=${() => setView("broken")} />`}
          </button>`
        : html`
          <button type="button" class="file" title=${name} onClick=${download}>
            <${Icon} name="file" />
            <span class="unseen">Download</span>
            <bdi>${name}</bdi>
            <span class=${problem ? "field-error" : "muted"}>${problem ? messageOf(problem) : sizeOf(size)}</span>
          </button>`}
      ${onRemove && html`<${IconButton} icon="close" label="Remove ${name}" onClick=${() => onRemove(file)} />`}
      ${view === "large" && html`
        <${Viewer} name=${name} url=${url} onDownload=${download} onClose=${() => setView("small")} />`}
    </li>`;
}

/** @param {{name: string, url: string, onDownload: () => void, onClose: () => void}} props */
function Viewer({ name, url, onDownload, onClose }) {
  const dialog = /** @type {{current: HTMLDialogElement}} */ (useElement());
  useLayoutEffect(() => dialog.current.showModal(), []);
  const close = () => dialog.current.close();
  return html`
    <dialog ref=${dialog} class="viewer" aria-label=${name} onClose=${onClose}
      onClick=${(/** @type {Event} */ { target }) => target === dialog.current && close()}>
      <div class="bar">
        <h2><bdi>${name}</bdi></h2>
        <${IconButton} icon="download" label="Download ${name}" onClick=${onDownload} />
        <${IconButton} icon="close" label="Close" onClick=${close} autofocus />
      </div>
      ${url && html`<img src=${url} alt=${name} />`}
    </dialog>`;
}
