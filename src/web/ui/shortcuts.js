import { useEvent } from "./hooks.js";

const onApple = /Mac|iPhone|iPad/.test(navigator.platform);

/** @param {string} letter @param {boolean} shift */
const shortcut = (letter, shift) => ({
  letter,
  shift,
  label: onApple ? `${shift ? "⇧" : ""}⌘${letter}` : `Ctrl+${shift ? "Shift+" : ""}${letter}`,
  aria: `${onApple ? "Meta" : "Control"}+${shift ? "Shift+" : ""}${letter}`,
});

export const NEW_CHAT = shortcut("O", true);
export const SEARCH = shortcut("K", false);

/** @param {ReturnType<typeof shortcut>} keys @param {() => void} action */
export function useShortcut({ letter, shift }, action) {
  useEvent(window, "keydown", (/** @type {KeyboardEvent} */ event) => {
    // A layout with no Latin letters goes by the key's place.
    const pressed = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code?.replace("Key", "");
    const withCommand = onApple ? event.metaKey : event.ctrlKey;
    if (pressed !== letter || !withCommand || event.shiftKey !== shift || event.altKey) return;
    event.preventDefault();
    if (!document.querySelector("dialog[open]")) action();
  });
}
