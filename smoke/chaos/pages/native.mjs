// A page on the native API. It draws from events alone, and resumes with Last-Event-ID.
import { isQuestion, marksIn } from "../model.mjs";
import { eventsIn, PAGE_OUTPUT, PAGE_TOOL } from "./common.mjs";

const isEnd = ({ event }) => event === "done" || event === "error";
const shown = ({ role, content, trackingId }) => ({ role, content, trackingId });
const marksOf = ({ content }) => content.flatMap(({ text, toolUse }) => toolUse?.input.ref ?? marksIn(text ?? ""));

/** Adds to `session.seen` the events after `lastId`, up to `untilId` or until the line is closed. */
export async function watch(line, session, lastId, untilId = Infinity) {
  const events = [];
  while (lastId < untilId) {
    const response = await line.ask(`/sessions/${session.id}/events`, undefined, { "last-event-id": lastId });
    for await (const event of eventsIn(response)) {
      session.seen.push(event);
      events.push(event);
      if ((lastId = event.id) >= untilId) break;
    }
  }
  return events;
}

export function native(line, session) {
  let [messages, interrupts, step, lastId] = [[], [], undefined, 0];

  function draw({ id, event, data }) {
    lastId = id;
    if (event === "messageAddedEvent") messages.push(shown(data.message));
    if (event === "messagesRemovedEvent") messages = messages.filter((m) => !data.trackingIds.includes(m.trackingId));
    if (event === "beforeToolsEvent") step = shown(data.message);
    if (isEnd({ event })) interrupts = data.interrupts ?? [];
  }

  async function turn(body, cancelAfter) {
    const [events, cancels] = [[], []];
    async function read(request) {
      for await (const event of eventsIn(await request)) {
        // `store_failed` with no id ends only this stream. The manual says to rejoin, to learn how the turn ended.
        if (!event.id && event.data.code === "store_failed") return;
        session.seen.push(event);
        if (events.push(event) !== cancelAfter) continue;
        session.cancelled.push(events[0].id);
        cancels.push(line.json(`/sessions/${session.id}/cancel?turnId=${events[0].id}`, {}).catch(line.close));
      }
    }
    const path = `/chat/stream?sessionId=${session.id}`;
    await line.follow(
      () => events.some(isEnd),
      () => read(line.ask("/chat/stream", { sessionId: session.id, clientTools: [PAGE_TOOL], ...body })),
      () => read(line.ask(path, undefined, events.length ? { "last-event-id": events.at(-1).id } : {})),
    );
    await Promise.all(cancels);
    // A short turn that closes a paused step may have gone before, and is not in the request's own stream.
    [...(await watch(line, session, lastId, events[0].id - 1)), ...events].forEach(draw);
  }

  const idOf = (index) => messages.filter((message) => marksOf(message).some(isQuestion))[index].trackingId;
  const asking = ({ text, file }) => ({ message: text, attachments: file && [file] });
  const drawn = () => ({ messages: [...messages, ...(interrupts.length ? [step] : [])], interrupts });

  return {
    canCancel: true,
    send: (question, cancelAfter) => turn(asking(question), cancelAfter),
    edit: (index, question) => turn({ ...asking(question), fromMessage: idOf(index) }),
    regenerate: (index) => turn({ regenerate: true, fromMessage: idOf(index) }),
    retry: () => turn({ retry: true }),
    answer(approve) {
      const given = (name) => (name === "approval" ? { approve } : { output: PAGE_OUTPUT });
      return turn({ responses: interrupts.map(({ id, name }) => ({ interruptId: id, ...given(name) })) });
    },
    async reload() {
      const stored = await line.json(`/sessions/${session.id}`);
      [messages, interrupts, lastId] = [stored.messages.map(shown), stored.interrupts ?? [], stored.lastEventId];
      step = stored.pausedStep && shown(stored.pausedStep.message);
    },
    drawn,
    path: () => drawn().messages.flatMap(marksOf),
  };
}
