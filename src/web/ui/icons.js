import { html } from "../kit.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const FRAME = "M6 4h12a3 3 0 0 1 3 3v10a3 3 0 0 1-3 3H6a3 3 0 0 1-3-3V7a3 3 0 0 1 3-3z";

const PATHS = {
  alert: `${RING}M12 7.5v5.5M12 16.4v.1`,
  back: "m14.5 6-6 6 6 6",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m9.5 6 6 6-6 6",
  clip: "m19.5 11.5-7.3 7.3a4.8 4.8 0 0 1-6.8-6.8l7.4-7.4a3.2 3.2 0 0 1 4.6 4.6l-7.4 7.3a1.6 1.6 0 0 1-2.3-2.3l6.6-6.6",
  close: "M6 6l12 12M18 6 6 18",
  code: "m8 7-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  copy: "M11 9h7a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2v-7a2 2 0 0 1 2-2zM5 15l-1-1V6a2 2 0 0 1 2-2h8l1 1",
  dark: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5z",
  down: "M12 5v14M6 13l6 6 6-6",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 19.5h14",
  edit: "M4 20l1-4.5L16 4.5a2.4 2.4 0 0 1 3.5 3.5L8.5 19zM14 6.5l3.5 3.5",
  file: "M13.5 3H7.5a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h9a2 2 0 0 0 2-2V8zM13.5 3v5h5",
  gauge: "M5.6 19a9 9 0 1 1 12.8 0zM12 14l3.5-5",
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M10 12h10M16 8l4 4-4 4",
  light: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8zm0-5v1m0 16v1m-9-9h1m16 0h1M5.5 5.5l1 1m11 11 1 1m0-13-1 1m-11 11-1 1",
  microphone: "M12 3a3 3 0 0 0-3 3v5a3 3 0 0 0 6 0V6a3 3 0 0 0-3-3zM5.5 11a6.5 6.5 0 0 0 13 0M12 17.5V21",
  plus: "M12 5v14M5 12h14",
  retry: "M19.5 13a7.6 7.6 0 1 1-2-6.3L20 9M20 4v5h-5",
  search: "M11 4.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM16 16l4 4",
  shield: "M12 3l7.5 3v5.5c0 4.5-3 7.8-7.5 9.5-4.5-1.7-7.5-5-7.5-9.5V6zM12 8.5v4M12 15.5v.1",
  sidebar: `${FRAME}M9.5 4v16`,
  spinner: "M12 4a8 8 0 1 1-8 8",
  stop: "M8 8h8v8H8z",
  thumb: "M8 11l3.5-7.5A2.6 2.6 0 0 1 14 6.5L13.5 10H19a2 2 0 0 1 2 2.4l-1.3 6a2 2 0 0 1-2 1.6H8zM8 11H3.5v9H8",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  up: "M12 19V5M6 11l6-6 6 6",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {{name: IconName}} props */
export const Icon = ({ name }) =>
  html`<svg class="icon icon-${name}" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;

export const Logo = () => html`<img class="logo" src="assets/icon.svg" alt="" />`;
