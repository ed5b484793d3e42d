// A message that is being written or edited: its text and its files.
import { forgetFile, MAX_FILES, takeFile, whyNot } from "./files.js";
import { Kept } from "./kept.js";

/** @import { Attachment, Content } from "../types.js" */

export class Draft {
  /** `original` is what an edit began with. @type {Kept<Content & {original?: Content}>} */
  kept;

  /** @param {string} sessionId empty for a new chat @param {string} [promptId] of the message that it edits */
  constructor(sessionId, promptId) {
    this.kept = Kept.of(promptId ? `edit:${sessionId}:${promptId}` : `draft:${sessionId}`);
  }

  /** The ids of the messages that have an edit under way. @param {string} sessionId */
  static edited(sessionId) {
    return Kept.under(`edit:${sessionId}:`);
  }

  get text() {
    return this.kept.value?.text ?? "";
  }

  get files() {
    return this.kept.value?.files ?? [];
  }

  /** What would be sent. @returns {Content} */
  get content() {
    return { text: this.text.trim(), files: this.files };
  }

  get isBlank() {
    return !this.text.trim() && !this.files.length;
  }

  /** An edit that has begun, even if it has been emptied. */
  get isOpen() {
    return Boolean(this.kept.value);
  }

  get isUnchanged() {
    return JSON.stringify(this.kept.value?.original) === JSON.stringify({ text: this.text, files: this.files });
  }

  /** @param {Content} original */
  beginEdit({ text, files }) {
    this.kept.save({ text, files, original: { text, files } });
  }

  /** @param {string} text */
  write(text) {
    this.#save(text, this.files);
  }

  /** Puts this before what is here. @param {Content} content */
  takeBack({ text, files }) {
    const others = this.files.filter(({ fileId }) => !files.some((file) => file.fileId === fileId));
    this.#save(text === this.text ? text : [text, this.text].filter(Boolean).join("\n\n"), [...files, ...others]);
  }

  /** @param {Draft} other */
  moveTo(other) {
    if (other.kept === this.kept || !this.isOpen) return;
    other.takeBack(this);
    this.clear();
  }

  /** Adds those that can be sent, and says what is wrong with the others. @param {File[]} picked */
  async attach(picked) {
    const problems = [];
    for (const file of picked) {
      const isFull = this.files.length >= MAX_FILES;
      problems.push(whyNot(file, this.files) || this.#add(file));
      if (isFull) break;
    }
    return [...new Set(await Promise.all(problems))].filter(Boolean).join(" ");
  }

  /** @param {Attachment} file */
  detach(file) {
    this.#save(this.text, this.files.filter(({ fileId }) => fileId !== file.fileId));
    forgetFile(file);
  }

  /** For when its files have been handed on. */
  clear() {
    this.kept.save();
  }

  discard() {
    this.files.forEach(forgetFile);
    this.clear();
  }

  /** It is in the draft at once, so a message that is sent meanwhile does not leave it behind. @param {File} picked */
  async #add(picked) {
    const { file, read } = takeFile(picked);
    this.#save(this.text, [...this.files, file]);
    if (await read) return "";
    this.detach(file);
    return `“${file.name}” could not be read. If it is a folder, attach the files in it.`;
  }

  /** @param {string} text @param {Attachment[]} files */
  #save(text, files) {
    const original = this.kept.value?.original;
    this.kept.save(text || files.length || original ? { text, files, original } : undefined);
  }
}
