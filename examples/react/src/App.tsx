import type { FileUIPart } from "ai";
import { useState } from "react";
import { Answer, Question } from "./Bubbles";
import { Button } from "./Button";
import type { BrowserTool } from "./conversation";
import { FilePicker } from "./Files";
import { useConversation } from "./useConversation";

const THEMES = ["light", "dark"];

export function App({ id }: { id: string }) {
  const [draft, setDraft] = useState("");
  const [files, setFiles] = useState<FileUIPart[]>([]);
  const [theme, setTheme] = useState("light");

  const themeTool: BrowserTool = {
    name: "set_theme",
    description: "Change the colours of the page.",
    inputSchema: { type: "object", properties: { theme: { enum: THEMES } }, required: ["theme"] },
    run(input: { theme: string }) {
      setTheme(input.theme);
      return { previous: theme };
    },
  };
  const { conversation, messages, isAnswering, isBusy, refusal, failure } = useConversation(id, {
    tools: [themeTool],
    context: { theme, timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone },
    onUnsent(text, unsent) {
      setDraft((typed) => [text, typed].filter(Boolean).join(" "));
      setFiles((picked) => [...unsent, ...picked]);
    },
  });

  return (
    <main style={{ colorScheme: theme }}>
      <header>
        <h1>Expenses</h1>
        <select aria-label="Theme" value={theme} onChange={({ target }) => setTheme(target.value)}>
          {THEMES.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <a href="/">New chat</a>
      </header>

      <div role="log" aria-busy={isBusy}>
        {messages.map((message, index) => {
          const props = { message, conversation, isBusy };
          if (message.role === "user") return <Question key={message.id} {...props} />;
          // The refusal of a blocked message follows no question.
          return <Answer key={message.id} hasQuestion={messages[index - 1]?.role === "user"} {...props} />;
        })}
      </div>

      <p role="status" className="aside">
        {isAnswering ? "Answering…" : isBusy && "Connecting…"}
      </p>
      {failure && (
        <p role="alert">
          {failure} <Button onPress={() => conversation.regenerate()}>Retry</Button>
        </p>
      )}
      {refusal && (
        <p role="alert">
          {refusal} <Button onPress={() => conversation.dismissRefusal()}>Dismiss</Button>
        </p>
      )}

      <form
        onSubmit={(event) => {
          event.preventDefault();
          conversation.send(draft, files);
          setDraft("");
          setFiles([]);
        }}
      >
        <input aria-label="Message" autoFocus value={draft} onChange={({ target }) => setDraft(target.value)} />
        <button disabled={isBusy || (!draft.trim() && !files.length)}>Send</button>
        <Button disabled={!isAnswering} onPress={() => conversation.stop()}>
          Stop
        </Button>
      </form>
      <FilePicker files={files} setFiles={setFiles} />
    </main>
  );
}
