// The AI SDK's chat, kept in step with Rejoin. Whenever the two may differ, the page draws what the server has.
import { Chat } from "@ai-sdk/react";
import { APICallError, type ChatOnFinishCallback, DefaultChatTransport, type FileUIPart, isToolUIPart } from "ai";
import { closeOpenCalls, filesOf, isOpen, isStepAnswered, type Message, textOf, toPost, wasBlocked } from "./messages";

export interface BrowserTool {
  name: string;
  description: string;
  inputSchema: object;
  /** The server has checked `input` against the schema. */
  run(input: unknown): unknown;
}

export interface Page {
  tools: BrowserTool[];
  /** What the user is looking at. */
  context: unknown;
  /** Gives back a message that the server does not have. */
  onUnsent(text: string, files: FileUIPart[]): void;
}

export interface Link {
  isRejoining: boolean;
  /** Why the server refused the last request. */
  refusal?: string;
}

const API = "/ai-sdk/chat";

const backOff = (failures: number) => new Promise((done) => setTimeout(done, Math.min(250 * 2 ** failures, 5000)));

/** Repeats a GET until the server answers. A POST is not repeated: history tells whether it arrived. */
const patientFetch: typeof fetch = async (url, init) => {
  if (init?.method === "POST") return fetch(url, init);
  for (let failures = 0; ; failures++) {
    const response = await fetch(url, init).catch(() => init?.signal?.throwIfAborted());
    if (response && response.status < 500) return response;
    await backOff(failures);
  }
};

function reasonIn(body: string): string {
  try {
    return JSON.parse(body).error ?? body;
  } catch {
    return "The server refused the request.";
  }
}

export class Conversation {
  readonly chat: Chat<Message>;
  readonly #path: string;
  readonly #page: () => Page;
  readonly #onLink: (link: Link) => void;
  #link: Link = { isRejoining: true };
  #rejoining = new AbortController();
  #cuts = 0;
  #isActing = false;
  #asked?: { id: string; text: string; files: FileUIPart[] };
  /** By call, so that a replay does not run a tool again. */
  readonly #outputs = new Map<string, Promise<unknown>>();

  constructor(id: string, page: () => Page, onLink: (link: Link) => void) {
    this.#path = encodeURIComponent(id);
    this.#page = page;
    this.#onLink = onLink;
    this.chat = new Chat<Message>({
      id,
      transport: new DefaultChatTransport({
        api: API,
        fetch: patientFetch,
        prepareSendMessagesRequest: ({ messages, trigger, messageId }) => {
          const { tools: clientTools, context: pageContext } = page();
          const posted = toPost(messages, trigger);
          return { body: { id, trigger, messageId, messages: posted, clientTools, pageContext, ifBusy: "reject" } };
        },
        // The turn may end between reading the history and asking for the stream.
        prepareReconnectToStreamRequest: () => ({ api: `${API}/${this.#path}/stream?ended=true` }),
      }),
      sendAutomaticallyWhen: isStepAnswered,
      // Not awaited: the SDK takes no output while this callback runs.
      onToolCall: ({ toolCall }) => void this.#runTool(toolCall),
      onFinish: (ending) => this.#check(ending),
    });
  }

  /** Draws the stored conversation, and follows its latest answer to the end. */
  async rejoin(wait?: Promise<unknown>) {
    this.#rejoining.abort();
    const { signal } = (this.#rejoining = new AbortController());
    this.#update({ isRejoining: true });
    try {
      await wait;
      const response = await patientFetch(`${API}/${this.#path}`, { signal });
      if (!response.ok) throw new Error(reasonIn(await response.text()));
      this.chat.messages = (await response.json()).messages;
      this.#giveBackUnsent();
      await this.chat.resumeStream();
    } catch (error) {
      if (signal.aborted) return;
      // The connection broke while the history was being read.
      if (error instanceof TypeError) return void this.rejoin(backOff(this.#cuts++));
      this.#update({ refusal: (error as Error).message });
    }
    if (!signal.aborted) this.#update({ isRejoining: false });
  }

  /** Hangs up. The turn goes on. */
  leave() {
    this.#rejoining.abort();
    void this.chat.stop();
  }

  /** Ends the turn. Its stream then ends by itself, with the text that the server kept. */
  async stop() {
    const response = await fetch(`/sessions/${this.#path}/cancel`, { method: "POST" }).catch(() => undefined);
    if (!response) this.#update({ refusal: "The server could not be reached, so the answer was not stopped." });
  }

  /** A file's `url` is a `data:` URL. With files, the text may be blank. */
  send(text: string, files: FileUIPart[] = []) {
    this.#act(() => {
      const { id } = (this.#asked = { id: this.chat.generateId(), text: text.trim() && text, files });
      this.chat.messages = this.chat.messages.map(closeOpenCalls);
      return this.chat.sendMessage({ id, parts: text.trim() ? [...files, { type: "text", text }] : files });
    });
  }

  /** The message keeps its files. The server knows a stored one by the URL that history gave. */
  edit(messageId: string, text: string) {
    this.#act(() => {
      const files = this.chat.messages.filter(({ id }) => id === messageId).flatMap(filesOf);
      this.#asked = { id: messageId, text, files: [] };
      return this.chat.sendMessage({ messageId, text, files });
    });
  }

  /**
   * Replaces an answer. If it failed, the server goes on from its last finished step.
   * An edited question keeps its id, so it is the answer's id that tells which wording the page shows.
   */
  regenerate(messageId = this.chat.lastMessage?.id) {
    this.#act(() => this.chat.regenerate({ messageId }));
  }

  approve(id: string, approved: boolean) {
    this.#act(() => this.chat.addToolApprovalResponse({ id, approved }));
  }

  dismissRefusal() {
    this.#update({ refusal: undefined });
    this.#act(() => this.rejoin());
  }

  /** One action at a time: a second may come before React has disabled its button. */
  async #act(action: () => void | PromiseLike<void>) {
    const { status } = this.chat;
    if (this.#isActing || this.#link.isRejoining || status === "submitted" || status === "streaming") return;
    this.#isActing = true;
    this.#update({ refusal: undefined });
    try {
      await action();
    } finally {
      this.#isActing = false;
    }
  }

  /** After each stream. The SDK takes one that merely stops for a whole answer, and undoes nothing after a refusal. */
  #check({ message, finishReason, isAbort }: Parameters<ChatOnFinishCallback<Message>>[0]) {
    if (isAbort) return;
    const stopReason = message.metadata?.stopReason;
    if (finishReason || stopReason === "cancelled" || stopReason === "error") {
      // A blocked message is not stored, and takes the place of nothing.
      if (this.#asked && wasBlocked(message)) return void this.rejoin();
      [this.#asked, this.#cuts] = [undefined, 0];
      return;
    }
    const { error } = this.chat;
    if (APICallError.isInstance(error)) this.#update({ refusal: reasonIn(error.message) });
    void this.rejoin(backOff(this.#cuts++));
  }

  #giveBackUnsent() {
    const asked = this.#asked;
    this.#asked = undefined;
    if (!asked || this.chat.messages.some((stored) => stored.id === asked.id && textOf(stored) === asked.text)) return;
    this.#page().onUnsent(asked.text, asked.files);
  }

  async #runTool({ toolName: tool, toolCallId, input }: { toolName: string; toolCallId: string; input: unknown }) {
    // The output would be posted, and refused, without end.
    if (this.#link.refusal) return;
    const run = async () => {
      const known = this.#page().tools.find(({ name }) => name === tool);
      if (!known) throw new Error(`This page has no tool ${tool}.`);
      return known.run(input);
    };
    if (!this.#outputs.has(toolCallId)) this.#outputs.set(toolCallId, run());
    const [result] = await Promise.allSettled([this.#outputs.get(toolCallId)]);

    // The user may have gone on meanwhile.
    const calls = this.chat.messages.flatMap(({ parts }) => parts).filter(isToolUIPart);
    if (!calls.some((call) => call.toolCallId === toolCallId && isOpen(call))) return;
    await this.chat.addToolOutput(
      result.status === "fulfilled"
        ? { tool, toolCallId, output: result.value ?? null }
        : { tool, toolCallId, state: "output-error", errorText: String(result.reason) },
    );
  }

  #update(change: Partial<Link>) {
    this.#onLink((this.#link = { ...this.#link, ...change }));
  }
}
