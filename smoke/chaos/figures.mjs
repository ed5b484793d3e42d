// What happened in a run, in numbers.
import { named } from "../support/harness.mjs";
import { turnsIn } from "./promises.mjs";

const sum = (values) => values.reduce((total, value) => total + value, 0);

function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

/** The failed attempts after which another model was asked. */
function fallbacksIn(turn) {
  const attempts = named(turn, "afterModelCallEvent").map(({ data }) => data);
  return attempts.slice(0, -1).filter(({ error, model }, i) => error && model && model !== attempts[i + 1].model);
}

export function figuresOf({ sessions, cluster }) {
  const visits = sessions.map(({ visit }) => visit);
  const events = sessions.flatMap(({ log }) => log);
  const turns = turnsIn(events);
  const dataOf = (name) => named(events, name).map(({ data }) => data);
  const completions = visits.flatMap(({ actions }) => actions.filter(({ request }) => request));
  const { replies } = cluster.model;
  return {
    sessions: tally(visits.map(({ protocol }) => protocol)),
    actions: tally(visits.flatMap(({ actions }) => actions.map(({ name }) => name))),
    completions: tally(completions.map(({ stream, code, ending }) => `${stream ? "streamed " : ""}${code ?? ending}`)),
    turns: turns.length,
    endings: tally(turns.map((turn) => turn.at(-1).data).map(({ stopReason, code }) => stopReason ?? code)),
    events: events.length,
    eventsSeen: visits.flatMap(({ seen, numbered }) => [...seen, ...numbered.flatMap(({ events }) => events)]).length,
    ...Object.fromEntries(["hangUps", "cuts", "refusals"].map((name) => [name, sum(visits.map((v) => v.line[name]))])),
    takeovers: sum(cluster.started.map(({ log }) => log.match(/Taking over a turn/g)?.length ?? 0)),
    modelRequests: tally(replies.map(({ kind }) => kind)),
    withSummary: replies.filter(({ summarised }) => summarised.length).length,
    fallbacks: turns.flatMap(fallbacksIn).length,
    files: tally(sessions.flatMap(({ asked }) => asked.flatMap(({ files }) => files)).map((file) => file.mediaType)),
    interrupts: tally(dataOf("interruptEvent").map(({ interrupt }) => interrupt.name)),
    outcomes: tally(dataOf("afterToolCallEvent").map(({ outcome }) => outcome)),
    sideEffects: cluster.effects.length,
  };
}
