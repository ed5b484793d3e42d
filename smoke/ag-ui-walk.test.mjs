// A random walk with AG-UI's client. Odd seeds post whole messages, and even ones only ids.
import {
  addResult,
  agentFor,
  assertReloads,
  idsOnly,
  regenerate,
  resolving,
  rewind,
  say,
  tools,
} from "./ag-ui/agent.mjs";
import { LOOK } from "./support/frontends.mjs";
import { test } from "./support/harness.mjs";
import { marksIn, SEEDS, walk } from "./support/walk.mjs";

function openPage(server, middleware) {
  let [agent, hasFailed] = [];
  function open() {
    agent = agentFor(server).use(...middleware);
    agent.subscribe({
      onRunErrorEvent() {
        hasFailed = true;
        // The client forgets answered interrupts only when a run finishes.
        agent.pendingInterrupts = [];
      },
    });
  }
  /** A run that only catches up does not repeat the last turn's error. */
  const turn =
    (act) =>
    (...args) => {
      hasFailed = false;
      return act(...args);
    };
  const indexOf = (question) => agent.messages.flatMap(({ role }, index) => (role === "user" ? [index] : []))[question];
  const isOpen = ({ id }) => !agent.messages.some(({ toolCallId }) => toolCallId === id);
  const openCalls = () => agent.messages.flatMap(({ toolCalls = [] }) => toolCalls).filter(isOpen);
  const marksOf = ({ content = "", toolCalls = [] }) => [...marksIn(content), ...toolCalls.map(({ id }) => id)];
  open();
  return {
    send: turn((text) => {
      const resume = agent.pendingInterrupts.map(({ id }) => ({ interruptId: id, status: "cancelled" }));
      return say(agent, text, { tools, resume });
    }),
    edit: turn((question, content) => {
      rewind(agent, indexOf(question), { content });
      return agent.runAgent({ tools });
    }),
    regenerate: turn((question) => regenerate(agent, indexOf(question), { tools })),
    answer: turn((approved) => {
      for (const { id } of openCalls().filter((call) => call.function.name === LOOK.name)) addResult(agent, id, id);
      return agent.runAgent({ tools, resume: resolving(agent, { approved }) });
    }),
    rejoin() {
      agent.pendingInterrupts = [];
      return agent.runAgent({ tools });
    },
    reload() {
      open();
      return agent.runAgent({ tools });
    },
    path: () => agent.messages.flatMap(marksOf),
    isPaused: () => openCalls().length > 0,
    hasFailed: () => hasFailed,
    assertReloads: () => assertReloads(server, agent),
  };
}

for (const seed of SEEDS) {
  test(`the page, the history and the model agree throughout walk ${seed}`, (t) => {
    // The client logs the connections that a restart breaks.
    t.mock.method(console, "error", () => {});
    return walk(t, seed, (server) => openPage(server, seed % 2 ? [] : [idsOnly]));
  });
}
