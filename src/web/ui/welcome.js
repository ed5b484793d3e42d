import { agents } from "../client/agents.js";
import { listTools } from "../client/api.js";
import { html } from "../kit.js";
import { AgentCards, NO_AGENTS } from "./agents.js";
import { focusMessageBox } from "./focus.js";
import { useLoaded } from "./hooks.js";
import { Logo } from "./icons.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @typedef {{conversation: Conversation}} Props */

/** An example that needs a tool is offered only where the caller has it. */
const EXAMPLES = [
  { topic: "Get started", question: "What can you help me with?" },
  { topic: "Weather", question: "What is the weather in Lisbon right now?", tool: "get_weather" },
  { topic: "Time", question: "What time is it in Dhaka and in Tokyo?", tool: "get_current_time" },
  { topic: "Arithmetic", question: "What is 2,400 after 7 years at 4.5% a year?", tool: "calculate" },
  { topic: "Tools", question: "List your tools in a table, with an example of each." },
  { topic: "Writing", question: "Draft a short note that moves a meeting to Friday." },
  { topic: "Code", question: "Show how to read server-sent events in Python." },
];

/** @param {Props} props */
export function Welcome({ conversation }) {
  const { list = [{ name: "default" }] } = agents;
  const only = list.length === 1 ? list[0] : undefined;
  const { name, title, description, examples = [] } = only ?? {};
  const isGeneral = name === "default" && !title && !description && !examples.length;
  return html`
    <div class="welcome">
      <${Logo} />
      <h2 dir="auto">${title || "How can I help?"}</h2>
      ${description && html`<p class="muted" dir="auto">${description}</p>`}
      ${!list.length && html`<p class="muted">${NO_AGENTS}</p>`}
      ${list.length > 1 && html`<${AgentCards} conversation=${conversation} />`}
      ${isGeneral && html`<${GeneralExamples} conversation=${conversation} />`}
      ${examples.length > 0 && html`
        <${Examples} examples=${examples.map((question) => ({ question }))} conversation=${conversation} />`}
    </div>`;
}

/** For an agent that says nothing of itself. @param {Props} props */
function GeneralExamples({ conversation }) {
  const { value: tools } = useLoaded(() => listTools().catch(() => []), []);
  const examples = tools && EXAMPLES.filter(({ tool }) => !tool || tools.some(({ name }) => name === tool));
  return html`<${Examples} examples=${examples?.slice(0, 4)} conversation=${conversation} />`;
}

/** @param {Props & {examples?: {topic?: string, question: string}[]}} props */
const Examples = ({ examples, conversation }) => html`
  <div class="examples" role="group" aria-label="Example questions">
    ${examples?.map(({ topic, question }) => html`
      <button type="button" dir="auto" onClick=${() => (focusMessageBox(), conversation.ask(question))}>
        ${topic && html`<span class="muted" aria-hidden="true">${topic}</span>`}${question}
      </button>`)}
  </div>`;
