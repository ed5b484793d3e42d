// The server's shapes, as far as the page reads them, and then the page's own.

export type Json = any;
export type Row = Record<string, Json>;

export interface Caller {
  trusted: boolean;
  userId?: string;
}

export interface Status {
  model: { provider: string; id?: string; problem?: string };
  caller: Caller;
  attachments?: "all" | "text" | "none";
  version: string;
}

export interface Agent {
  name: string;
  title?: string;
  description?: string;
  examples?: string[];
}

export interface Tool {
  name: string;
  description: string;
  inputSchema: Row;
  readOnly: boolean;
}

export interface ToolUse {
  name: string;
  toolUseId: string;
  input: Row;
  longNumbers?: Row;
}

/** A file that the server has, or with `local`, one that waits in this browser under an id of the page's. */
export interface Attachment {
  fileId: string;
  name: string;
  mediaType: string;
  size: number;
  local?: boolean;
  /** Where the server has it. */
  sessionId?: string;
}

export interface ToolResult {
  toolUseId: string;
  status: "success" | "error";
  content: { text?: string; json?: Json; file?: Attachment }[];
}

export interface Message {
  role: "user" | "assistant";
  trackingId: string;
  content: {
    text?: string;
    file?: Attachment;
    reasoning?: { text: string };
    toolUse?: ToolUse;
    toolResult?: ToolResult;
  }[];
  metadata?: {
    turnId?: number;
    versions?: string[];
    next?: string[];
    direct?: boolean;
    form?: string;
    feedback?: Feedback;
  };
}

export interface Feedback {
  rating: "up" | "down";
  comment?: string;
}

export type Outcome = "ran" | "refused" | "unknown";

export interface Intervention {
  name: string;
  stage: string;
  action: string;
  reason: string;
  toolUseId?: string;
  failed?: boolean;
}

/** The input includes the cache's two counts. */
export interface Usage {
  inputTokens: number;
  outputTokens: number;
  cacheReadInputTokens?: number;
  cacheWriteInputTokens?: number;
}

export interface Turn {
  turnId: number;
  usage?: Usage;
  stopReason?: string;
  error?: { code: string; message: string };
  interventions?: Intervention[];
  calls?: { toolUseId: string; outcome: Outcome; durationMs: number; input?: Row; longNumbers?: Row }[];
  lastMessage?: string;
  lastReply?: Message;
  continues?: number;
  superseded?: boolean;
  blocked?: boolean;
}

export interface Step {
  message: Message;
  results: ToolResult[];
}

export interface Interrupt {
  id: string;
  name: string;
  reason: string;
  toolUse: ToolUse;
  approver?: "user" | "backend";
}

export interface Decision {
  approve: boolean;
  input?: Row;
}

export interface Drawing {
  toolUseId: string;
  component: string;
  props: Json;
  submitTo?: string;
  submission?: StoredSubmission;
}

export interface StoredSubmission {
  input: Row;
  outcome: Outcome;
  result: ToolResult;
}

export interface Session {
  id: string;
  title?: string;
  status: "idle" | "running" | "interrupted";
  updatedAt: string;
}

export interface Snapshot extends Session {
  agent?: string;
  messages: Message[];
  lastEventId: number;
  olderCursor?: string;
  interrupts?: Interrupt[];
  components?: Drawing[];
  turns?: Turn[];
  pausedStep?: Step;
}

export interface Frame {
  id: number;
  event: string;
  data: Json;
}

/** What the model is saying. It has a `trackingId` once it is whole. */
export type Reply = Pick<Message, "content"> & Partial<Message>;

/** The versions at one place of the path. `at` is past them all where a turn has left none of its own. */
export interface Fork {
  ids: string[];
  at: number;
}

/** A prompt, all that lies between two prompts, or a turn whose input was blocked. */
export interface Group {
  kind: "prompt" | "answer" | "blocked";
  key: string;
  items: Item[];
  /** A blocked turn's: a policy failed, rather than found fault. */
  unchecked?: boolean;
  /** A prompt's. */
  text?: string;
  files?: Attachment[];
  /** The `trackingId` of the prompt, or of the one that this answers if that is loaded. */
  promptId?: string;
  /** An answer's: the sum of the turns that have ended since its prompt. */
  usage?: Usage;
  /** An answer's: the message that its thumbs are for. */
  rated?: { messageId: string; feedback?: Feedback };
  fork?: Fork;
  /** Changes when anything else does, so that a view can skip what it has drawn. */
  revision?: number;
}

export interface Item {
  kind: "text" | "reasoning" | "call" | "notice" | "remark" | "failure" | "fork";
  key: string;
  text: string;
  /** Still arriving: a failed attempt takes it back. */
  draft?: boolean;
  /** A notice's heading. */
  label?: string;
  /** A failure in the server's words. */
  detail?: string;
  /** The path ends here, short of an answer. */
  retry?: boolean;
  call?: Call;
  fork?: Fork;
}

/** What is known of a call only while it runs. */
export interface Activity {
  input: Row;
  progress?: { progress: number; total?: number; message?: string };
}

export interface Call extends ToolUse, Activity {
  /** Made by a form, not by the model. */
  direct?: boolean;
  /** It has no result, and its turn is running. */
  running?: boolean;
  started?: boolean;
  interrupt?: Interrupt;
  result?: ToolResult;
  outcome?: Outcome;
  durationMs?: number;
  drawing?: Drawing;
  /** The last call on the path that this call's form made. */
  attempt?: Call;
}

export interface Submission {
  input: Row;
  text: string;
  isError: boolean;
  outcome: Outcome;
}

/** What a user says in one message. */
export interface Content {
  text: string;
  files: Attachment[];
}

/** A message in the outbox. `key`, `after` and `turnId` are those of its request. */
export interface Letter extends Content {
  key: string;
  after: number;
  turnId?: number;
  agent?: string;
  /** It would be the first of its session. */
  opens: boolean;
  /** The user pressed Stop, so its turn is cancelled if it turns out to have one. */
  stopped?: boolean;
}

/** A request for a turn. */
export interface Outgoing {
  body: Row;
  files: Attachment[];
  /** It carries a message of the outbox. */
  isLetter?: boolean;
  /** The share of its files that has gone, from 0 to 1. */
  uploaded?: number;
  key: string;
  /** The last event that the page had when it was made. */
  after: number;
  turnId?: number;
  error?: unknown;
  /** It was refused, and its text is back in the message box. */
  returned?: boolean;
}

/** What every component is given. */
export interface ComponentProps {
  toolUseId: string;
  props: Json;
  sessionId: string;
  submitTo?: string;
  submit(input: Row, options?: { approved?: boolean }): Promise<Submission>;
  pending: boolean;
  submission?: Submission;
  failure?: Submission;
}

/** One control of a form, made from a tool's schema. */
export interface Field {
  path: string[];
  label: string;
  kind: "text" | "number" | "boolean" | "choice" | "lines" | "json";
  /** Within its group. */
  required: boolean;
  /** The path of the nearest optional object around it. While that is not used, nothing in it is asked for or sent. */
  group: string[];
  schema: Row;
}
