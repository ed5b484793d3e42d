// Drives the fake model from a test, one delta at a time if need be, so that no test depends on timing.
import { openai } from "../../support/dialects.mjs";

const reasoningChunk = (text) =>
  `data: ${JSON.stringify({ choices: [{ index: 0, delta: { reasoning_content: text } }] })}\n\n`;

/** With nothing lined up, the model answers "echo: " and the prompt. */
export function steer(upstream) {
  const lined = [];
  let calls = 0;
  upstream.override = (_request, response) => lined.shift()?.(response);

  /** Lines up the answer to one model call. What is said before the call comes is kept for it. */
  function next() {
    const { promise, resolve } = deferred();
    lined.push((response) => {
      response.writeHead(200, { "content-type": openai.contentType }).write(openai.open());
      resolve(response);
      return true;
    });
    const then = (action) => (promise.then(action), answer);
    let usage = { input: 1, output: 1 };
    const answer = {
      uses: (tokens) => ((usage = tokens), answer),
      think: (text) => then((response) => response.write(reasoningChunk(text))),
      say: (text) => then((response) => response.write([text].flat().map(openai.token).join(""))),
      fail: () => then((response) => response.end(openai.fail())),
      /** `tools` are [name, input] pairs. An input that is a string is its JSON. */
      end(...tools) {
        const asked = tools.map(([name, input = {}]) => ({
          id: `call_${calls++}`,
          name,
          ...(typeof input === "string" ? { rawInput: input } : { input }),
        }));
        return answer.close(asked.length ? "tool_use" : "end_turn", asked);
      },
      close: (stop, asked = []) =>
        then((response) => response.end([...openai.close({ calls: asked, stop, usage })].join(""))),
    };
    return answer;
  }

  return {
    next,
    requests: upstream.requests,
    says: (text) => next().say(text).end(),
    calls: (...tools) => next().end(...tools),
    refuses: (status, message) =>
      lined.push((response) =>
        response
          .writeHead(status, { "content-type": "application/json" })
          .end(JSON.stringify(openai.refuse(status, message).body)),
      ),
  };
}

export function deferred() {
  let resolve;
  return { promise: new Promise((done) => (resolve = done)), resolve };
}
