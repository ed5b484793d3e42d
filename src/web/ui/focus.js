// Keeps the keyboard's place when the control that has it goes away.
import { useLayoutEffect } from "../kit.js";

/** For when the button that was pressed is about to go. On a phone the box would raise the keyboard. */
export function focusMessageBox() {
  const selector = matchMedia("(pointer: fine)").matches ? "#message" : ".thread > .scroller";
  /** @type {HTMLElement | null} */ (document.querySelector(selector))?.focus({ preventScroll: true });
}

/** @param {string} id of an element that the next frame will have */
export function focusSoon(id) {
  requestAnimationFrame(() => {
    const element = document.getElementById(id);
    element?.focus();
    if (element instanceof HTMLInputElement) element.select();
  });
}

/** @param {HTMLElement} element */
const isUsable = (element) => element.isConnected && !element.matches(":disabled");

/** The focus goes to what was around the control, and not to another button, which a held key would press. */
export function useKeptFocus() {
  useLayoutEffect(() => {
    /** The element that has the focus, and those around it. @type {HTMLElement[]} */
    let trail = [];
    const listening = new AbortController();
    const { signal } = listening;
    /** @param {Event} event */
    const follow = (event) => (trail = event.composedPath().filter((each) => each instanceof HTMLElement));
    addEventListener("focusin", follow, { signal });
    addEventListener("pointerdown", ({ target }) => {
      if (!trail[0]?.contains(/** @type {Node} */ (target))) trail = [];
    }, { signal });

    const observer = new MutationObserver(() => {
      const [control, ...around] = trail;
      const hasMovedOn = document.activeElement !== control && document.activeElement !== document.body;
      if (!control || isUsable(control) || hasMovedOn) return;
      const place = around.find((each) => each.isConnected && each.matches("article, .call, .component, aside, li"));
      trail = [];
      if (!place) return focusMessageBox();
      place.tabIndex = -1;
      place.focus({ preventScroll: true });
    });
    observer.observe(document.body, { subtree: true, childList: true, attributeFilter: ["disabled"] });
    return () => {
      listening.abort();
      observer.disconnect();
    };
  }, []);
}
