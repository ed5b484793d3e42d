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
  version: string;
}

export interface Tool {
  name: string;
  description: string;
  inputSchema: Row;
}

export interface ToolUse {
  name: string;
  toolUseId: string;
  input: Row;
}

export interface ToolResult {
  toolUseId: string;
  status: "success" | "error";
  content: { text?: string; json?: Json }[];
}

export interface Message {
  role: "user" | "assistant";
  trackingId: string;
  content: { text?: string; reasoning?: { text: string }; toolUse?: ToolUse; toolResult?: ToolResult }[];
  metadata?: { direct?: boolean };
}

export interface Interrupt {
  id: string;
  reason: string;
  toolUse: ToolUse;
  approver: "user" | "backend";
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
}

export interface Session {
  id: string;
  title?: string;
  status: "idle" | "running" | "interrupted";
  updatedAt: string;
}

export interface Snapshot extends Session {
  messages: Message[];
  lastEventId: number;
  olderCursor?: string;
  interrupts?: Interrupt[];
  components?: Drawing[];
}

export interface Frame {
  id: number;
  event: string;
  data: Json;
}

/** One thing in the thread. Items are replaced, never changed, so a view can skip those that it has drawn. */
export interface Item {
  kind: "prompt" | "text" | "reasoning" | "call" | "notice";
  key: string;
  text: string;
  /** The `trackingId` of the stored message that it is part of. */
  messageId?: string;
  /** Still arriving: a failed attempt takes it back. */
  draft?: boolean;
  /** A prompt that a policy turned away. Only the tab that sent it ever has its text. */
  blocked?: boolean;
  /** A notice's heading. */
  label?: string;
  call?: Call;
}

export interface Call extends ToolUse {
  /** Made by a form, not by the model. */
  direct?: boolean;
  started?: boolean;
  progress?: { progress: number; total?: number; message?: string };
  interrupt?: Interrupt;
  result?: ToolResult;
  outcome?: "ran" | "refused" | "unknown";
  durationMs?: number;
  drawing?: Drawing;
  /** The call that this call's form made. */
  submission?: Submission;
}

export interface Submission {
  input: Row;
  text: string;
  isError: boolean;
}

/** What every component is given. */
export interface ComponentProps {
  props: Json;
  submitTo?: string;
  submit(input: Row, options?: { approved?: boolean }): Promise<Submission>;
  submission?: Submission;
}

/** One control of a form, made from a tool's schema. */
export interface Field {
  path: string[];
  label: string;
  kind: "text" | "number" | "boolean" | "choice" | "lines" | "json";
  required: boolean;
  schema: Row;
}
