// Small controls that several views share.
import { html, useEffect, useId, useLayoutEffect, useState } from "../kit.js";
import { directionOf } from "./direction.js";
import { useElement } from "./hooks.js";
import { Icon } from "./icons.js";

/** @import { ComponentChildren } from "preact" */
/** @import { IconName } from "./icons.js" */

/** @param {{icon: IconName, label: string} & Record<string, unknown>} props */
export const IconButton = ({ icon, label, ...rest }) => html`
  <button type="button" class="icon-button" aria-label=${label} title=${label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;

/** @param {{quiet?: boolean, onClick: () => void}} props */
export const RetryButton = ({ quiet, onClick }) => html`
  <button type="button" class="button ${quiet ? "quiet" : ""}" onClick=${onClick}>
    <${Icon} name="retry" />Retry
  </button>`;

/** @param {string} href */
export const isSafeAddress = (href) => /^(https?:\/\/|mailto:)/i.test(href) && URL.canParse(href);

/** @param {{href: string, title?: string, children: ComponentChildren}} props */
export const Link = ({ href, title, children }) =>
  isSafeAddress(href)
    ? html`<a href=${href} title=${title ?? href} target="_blank" rel="noopener noreferrer">${children}</a>`
    : children;

/** A table scrolls sideways before its cells get too narrow to read. Chinese is twice as wide. @param {string} text */
export const cellClass = (text) => (text.replace(/[\u2e80-\ud7ff]/g, "..").length > 20 ? "long" : "short");

/**
 * A double click is one action. By its second click, another button may have taken the first one's place: Stop for
 * Send, or Undo for Approve. Buttons that are meant to be pressed in a row are inside `data-repeats`.
 * @param {MouseEvent} event
 */
export function ignoreRepeatClick(event) {
  const button = /** @type {Element} */ (event.target).closest("button");
  if (event.detail < 2 || !button || button.closest("[data-repeats]")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Plain HTTP has no clipboard API.
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    event.preventDefault();
    event.clipboardData?.setData("text/plain", text);
  };
  document.addEventListener("copy", fill, { once: true });
  if (!document.execCommand("copy")) throw new Error("The browser refused to copy.");
}

/** @param {{text: string, label: string}} props */
export function CopyButton({ text, label }) {
  const [outcome, setOutcome] = useState(/** @type {{icon: IconName, label: string} | undefined} */ (undefined));
  useEffect(() => {
    const timer = outcome && setTimeout(() => setOutcome(undefined), 2000);
    return () => clearTimeout(timer);
  }, [outcome]);
  const onClick = () =>
    copy(text).then(
      () => setOutcome({ icon: "check", label: "Copied" }),
      () => setOutcome({ icon: "alert", label: "Could not copy" }),
    );
  return html`<${IconButton} icon="copy" label=${label} ...${outcome} onClick=${onClick} />`;
}

/**
 * @param {{tone?: "warning" | "danger" | "success", icon?: IconName, label?: string, role?: string,
 *   action?: ComponentChildren, children: ComponentChildren}} props
 */
export const Notice = ({ tone = "warning", icon = "alert", label, role, action, children }) => html`
  <div class="notice ${tone}" role=${role ?? (tone === "danger" ? "alert" : "note")}>
    <${Icon} name=${icon} />
    <div class="notice-text">
      ${label && html`<strong>${label}</strong>`}
      <div dir=${typeof children === "string" ? directionOf(children) : "auto"}>${children}</div>
    </div>
    ${action}
  </div>`;

/**
 * A `details` element whose body is drawn only while it is open.
 * @param {{class: string, summary: ComponentChildren, children: ComponentChildren}} props
 */
export function Fold({ summary, children, ...rest }) {
  const [open, setOpen] = useState(false);
  /** @param {{currentTarget: HTMLDetailsElement}} event */
  const onToggle = ({ currentTarget }) => setOpen(currentTarget.open);
  return html`
    <details ...${rest} onToggle=${onToggle}>
      <summary>${summary}<${Icon} name="chevron" /></summary>
      ${open && children}
    </details>`;
}

/** @param {{title: string, verb: string, onClose: (confirmed: boolean) => void, children: ComponentChildren}} props */
export function Confirm({ title, verb, onClose, children }) {
  const dialog = /** @type {{current: HTMLDialogElement}} */ (useElement());
  const id = useId();
  useLayoutEffect(() => dialog.current.showModal(), []);
  return html`
    <dialog ref=${dialog} aria-labelledby=${id} onClose=${() => onClose(dialog.current.returnValue === "yes")}>
      <h2 id=${id}>${title}</h2>
      <p>${children}</p>
      <div class="buttons">
        <button type="button" class="button" onClick=${() => dialog.current.close()}>Cancel</button>
        <button type="button" class="button destructive" onClick=${() => dialog.current.close("yes")}>${verb}</button>
      </div>
    </dialog>`;
}

/** Safari ends a composition just before the Enter that confirms it, and marks that key press with code 229. */
export const isComposing = (/** @type {KeyboardEvent} */ event) => event.isComposing || event.keyCode === 229;
