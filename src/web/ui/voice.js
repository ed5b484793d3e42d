import { onDevice } from "../client/storage.js";
import { html, useLayoutEffect, useRef, useState } from "../kit.js";
import { IconButton } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */

/**
 * @typedef {object} Recognition
 * @property {string} lang
 * @property {boolean} interimResults
 * @property {(event: {results: ArrayLike<{transcript: string}[]>}) => void} onresult
 * @property {(event: {error: string}) => void} onerror
 * @property {() => void} onend
 * @property {() => void} start
 * @property {() => void} stop
 */

/** @type {new () => Recognition} */
const Recognizer = Reflect.get(window, "SpeechRecognition") ?? Reflect.get(window, "webkitSpeechRecognition");
export const canDictate = Boolean(Recognizer);

const COMMON_LANGUAGES =
  "en-US en-GB ar-SA bn-BD bn-IN de-DE es-ES fr-FR hi-IN id-ID it-IT ja-JP ko-KR pt-BR ru-RU tr-TR ur-PK zh-CN zh-TW";

/** @type {Record<string, string>} */
const PROBLEMS = {
  aborted: "",
  "no-speech": "Nothing was heard. Try again.",
  "not-allowed": "Allow this site to use the microphone, then try again.",
  "audio-capture": "No microphone was found.",
  network: "The browser's speech service cannot be reached.",
  "language-not-supported": "The browser cannot recognise this language.",
};

/** The browser's own language first, and each under its own name. */
const LANGUAGES = [...new Set([navigator.language, ...COMMON_LANGUAGES.split(" ")])].flatMap((tag) => {
  try {
    return { tag, name: new Intl.DisplayNames([tag], { type: "language", languageDisplay: "standard" }).of(tag) };
  } catch {
    // Some systems report a locale, such as en-US@posix, that is no language tag.
    return [];
  }
});

/**
 * Gives a way to put what has been heard so far into a text that may have been typed into meanwhile. Recognition
 * revises its words, so they replace the last ones, unless the user has changed those.
 */
function scribe() {
  let [written, settled, before] = ["", 0, ""];
  return (/** @type {string} */ text, /** @type {string} */ heard) => {
    const at = written ? text.lastIndexOf(written) : -1;
    if (written && at < 0) settled = before.length;
    const words = heard.slice(settled).trim();
    const added = words && /\S$/.test(text) ? ` ${words}` : words;
    const next = at < 0 ? text + added : text.slice(0, at) + words + text.slice(at + written.length);
    [written, before] = [words, heard];
    return next;
  };
}

/** Adds what is said to the draft.
 * @param {{conversation: Conversation, onProblem: (problem: string) => void}} props */
export function Dictation({ conversation, onProblem }) {
  const [language, setLanguage] = useState(onDevice.get("voice") || LANGUAGES[0].tag);
  const [listening, setListening] = useState(/** @type {Recognition | undefined} */ (undefined));
  const shown = useRef(true);
  useLayoutEffect(() => () => void (shown.current = false), []);
  useLayoutEffect(() => () => listening?.stop(), [listening]);

  function listen() {
    const recognition = new Recognizer();
    const merge = scribe();
    recognition.lang = language;
    recognition.interimResults = true;
    recognition.onresult = ({ results }) => {
      const heard = Array.from(results, ([best]) => best.transcript).join("");
      // The last words can arrive after the message was sent.
      if (shown.current) conversation.draft.write(merge(conversation.draft.text, heard));
    };
    recognition.onerror = ({ error }) => onProblem(PROBLEMS[error] ?? `Speech recognition failed (${error}).`);
    recognition.onend = () => setListening((current) => (current === recognition ? undefined : current));
    onProblem("");
    setListening(recognition);
    recognition.start();
  }

  /** @param {{currentTarget: HTMLSelectElement}} event */
  function choose({ currentTarget: { value } }) {
    onDevice.set("voice", value);
    setLanguage(value);
    setListening(undefined);
  }

  return html`
    <select aria-label="Speech language" title="Speech language" value=${language} onChange=${choose}>
      ${LANGUAGES.map(({ tag, name }) => html`<option value=${tag} lang=${tag}>${name}</option>`)}
    </select>
    <${IconButton} class="icon-button microphone" icon="microphone" label="Voice input"
      aria-pressed=${Boolean(listening)} onClick=${listening ? () => setListening(undefined) : listen} />`;
}
