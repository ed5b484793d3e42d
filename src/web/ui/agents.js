// Choosing an agent: on the first screen, beside the message box, and when the conversation's own has gone.
import { agents } from "../client/agents.js";
import { html, useId } from "../kit.js";
import { focusMessageBox } from "./focus.js";
import { Notice } from "./widgets.js";

/** @import { Conversation } from "../client/conversation.js" */
/** @import { Agent } from "../types.js" */
/** @typedef {{conversation: Conversation}} Props */

export const NO_AGENTS = "No agent is available to you. Ask whoever runs this service for access.";

/** @param {Props} props */
export const AgentCards = ({ conversation }) => html`
  <fieldset class="agents">
    <legend class="muted">Choose an agent</legend>
    ${agents.list?.map((agent) => html`<${Card} key=${agent.name} agent=${agent} conversation=${conversation} />`)}
  </fieldset>`;

/** @param {Props & {agent: Agent}} props */
function Card({ agent: { name, description, examples }, conversation }) {
  const [id, title] = [useId(), agents.titleOf(name)];

  /** @param {string} question */
  function ask(question) {
    focusMessageBox();
    conversation.chooseAgent(name);
    conversation.ask(question);
  }

  return html`
    <div class="agent">
      <label>
        <input type="radio" name="agent" aria-labelledby=${id} aria-describedby=${description && `${id}-about`}
          checked=${name === conversation.agent} onChange=${() => conversation.chooseAgent(name)} />
        <strong id=${id} dir="auto">${title}</strong>
        ${description && html`<span id="${id}-about" class="muted" dir="auto">${description}</span>`}
      </label>
      ${examples && html`
        <div role="group" aria-label="Example questions for ${title}">
          ${examples.map((text) => html`<button type="button" dir="auto" onClick=${() => ask(text)}>${text}</button>`)}
        </div>`}
    </div>`;
}

/** The conversation's agent is an option even if it is not listed: a trusted caller can open any user's.
 * @param {Props} props */
export function AgentSelect({ conversation }) {
  const { agent, phase } = conversation;
  const names = [...new Set([...(agents.list ?? []).map(({ name }) => name), agent].filter(Boolean))];
  /** @param {{currentTarget: HTMLSelectElement}} event */
  const onChange = ({ currentTarget }) => conversation.chooseAgent(currentTarget.value);
  return names.length > 1 && phase !== "loading" && html`
    <select class="agent-select" aria-label="Agent" value=${agent} onChange=${onChange}>
      ${names.map((name) => html`<option key=${name} value=${name}>${agents.titleOf(name)}</option>`)}
    </select>`;
}

/** The server has refused a request for want of its agent. @param {Props} props */
export function AgentGone({ conversation }) {
  const { agent: gone, outgoing } = conversation;
  const goesOn = outgoing?.body.retry || outgoing?.body.responses;
  const others = agents.list?.filter(({ name }) => goesOn || name !== gone) ?? [];
  const what = goesOn
    ? "This answer cannot go on, because the agent that began it is no longer available."
    : gone && `“${agents.titleOf(gone)}” is no longer available to you.`;
  const next = agents.list?.length === 0 ? NO_AGENTS : "Choose another agent, and ask again.";

  /** @param {string} name */
  function choose(name) {
    focusMessageBox();
    conversation.chooseAgent(name);
  }

  return html`
    <${Notice} role="alert" label="Agent not available">
      ${[what, outgoing?.returned && "Your message is back in the box.", next].filter(Boolean).join(" ")}
      <div class="buttons other-agents">
        ${others.map(({ name }) => html`
          <button type="button" class="button" onClick=${() => choose(name)}>Use ${agents.titleOf(name)}</button>`)}
      </div>
    <//>`;
}
