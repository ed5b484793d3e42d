// The form in which a draft is written, whether it is a new message or an edit.
import { takesFiles } from "../client/files.js";
import { html, useLayoutEffect, useState } from "../kit.js";
import { directionOf } from "./direction.js";
import { Files } from "./files.js";
import { useElement, useEvent, useKept, useMedia } from "./hooks.js";
import { IconButton, isComposing, Notice } from "./widgets.js";

/** @import { Draft } from "../client/draft.js" */
/** @import { Attachment } from "../types.js" */

/** @param {DragEvent} event */
const dragsFiles = ({ dataTransfer }) => Boolean(dataTransfer?.types.includes("Files"));

/** Whether files are being dragged to this form. The message box takes them from anywhere but an edit.
 * @param {{current: HTMLElement}} form @param {(files: File[]) => void} onFiles */
function useDrop(form, onFiles) {
  const [isOver, setOver] = useState(false);
  /** @param {DragEvent} event */
  function isMine(event) {
    if (!dragsFiles(event)) return false;
    // Left alone, the browser would open the file in place of the page.
    event.preventDefault();
    const target = /** @type {Element} */ (event.target).closest?.(".composer");
    return (target ?? document.querySelector(".dock .composer")) === form.current;
  }
  useEvent(window, "dragover", (/** @type {DragEvent} */ event) => setOver(isMine(event)));
  useEvent(window, "dragleave", (/** @type {DragEvent} */ { relatedTarget }) => relatedTarget || setOver(false));
  useEvent(window, "drop", (/** @type {DragEvent} */ event) => {
    setOver(false);
    if (isMine(event)) onFiles([...(event.dataTransfer?.files ?? [])]);
  });
  return isOver;
}

/**
 * `field` has the attributes of the text area. `lead` and `children` are the controls before and after Attach.
 * @param {{draft: Draft, field: Record<string, unknown>, focus: boolean, onSend: () => void, onEscape?: () => void,
 *   lead?: unknown, children: unknown}} props
 */
export function WritingBox({ draft, field, focus, onSend, onEscape, lead, children }) {
  useKept(draft.kept);
  const [problem, setProblem] = useState("");
  const touch = useMedia("(pointer: coarse)");
  const form = useElement();
  const box = /** @type {{current: HTMLTextAreaElement}} */ (useElement());
  const picker = /** @type {{current: HTMLInputElement}} */ (useElement());
  const { text, files } = draft;

  useLayoutEffect(() => {
    box.current.setSelectionRange(text.length, text.length);
    if (focus) box.current.focus();
  }, []);

  /** @param {File[]} picked */
  async function attach(picked) {
    if (!touch) box.current.focus();
    setProblem(await draft.attach(picked));
  }
  const dropping = useDrop(form, attach) && takesFiles();

  function onPick() {
    void attach([...(picker.current.files ?? [])]);
    picker.current.value = "";
  }

  /** Cells or paragraphs from an office program come with a picture of themselves. @param {ClipboardEvent} event */
  function onPaste(event) {
    const { files: pasted = [], types = [] } = event.clipboardData ?? {};
    const isText = types.includes("text/html") && event.clipboardData?.getData("text/plain").trim();
    if (!pasted.length || isText) return;
    event.preventDefault();
    void attach([...pasted]);
  }

  /** @param {Event} event */
  function send(event) {
    event.preventDefault();
    setProblem("");
    onSend();
  }

  /** A phone's keyboard has no Shift+Enter, so there Enter breaks the line. @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (isComposing(event)) return;
    if (event.key === "Escape" && onEscape) {
      event.preventDefault();
      onEscape();
    }
    if (event.key !== "Enter" || event.shiftKey || touch) return;
    // A key that is still down from pressing Stop or Approve must not send the draft.
    if (event.repeat) event.preventDefault();
    else send(event);
  }

  /** @param {Attachment} file */
  function remove(file) {
    setProblem("");
    draft.detach(file);
    if (!touch) box.current.focus();
  }

  return html`
    ${problem && html`
      <${Notice} role="alert"
        action=${html`<${IconButton} icon="close" label="Dismiss" onClick=${() => setProblem("")} />`}>
        ${problem}
      <//>`}
    <form ref=${form} class="composer ${dropping ? "dropping" : ""}" onSubmit=${send}>
      <${Files} files=${files} onRemove=${remove} />
      <div class="grows" data-text=${text.slice(0, 5000)}>
        <textarea ref=${box} rows="1" dir=${directionOf(text)} value=${text} ...${field}
          onInput=${() => draft.write(box.current.value)} onKeyDown=${onKeyDown} onPaste=${onPaste} />
      </div>
      <div class="composer-actions">
        ${lead}
        ${takesFiles() && html`
          <${IconButton} icon="clip" label="Attach files" onClick=${() => picker.current.click()} />
          <input ref=${picker} type="file" multiple hidden onChange=${onPick} />`}
        <span class="gap" />
        ${children}
      </div>
    </form>`;
}
