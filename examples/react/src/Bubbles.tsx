import { type DynamicToolUIPart, getToolName, isToolUIPart, type ToolUIPart } from "ai";
import { useState } from "react";
import { Button } from "./Button";
import type { Conversation } from "./conversation";
import { Attachment } from "./Files";
import { filesOf, type Message, type Part, textOf } from "./messages";

interface Controls {
  conversation: Conversation;
  isBusy: boolean;
}

export function Question({ message, conversation, isBusy }: Controls & { message: Message }) {
  const [edited, setEdited] = useState<string>();
  return (
    <article className="user" aria-label="You">
      {filesOf(message).map((file, index) => (
        <Attachment key={index} file={file} />
      ))}
      {edited === undefined ? (
        <>
          {textOf(message) && <p>{textOf(message)}</p>}
          <Button disabled={isBusy} onPress={() => setEdited(textOf(message))}>
            Edit
          </Button>
        </>
      ) : (
        <form
          onSubmit={(event) => {
            event.preventDefault();
            conversation.edit(message.id, edited);
            setEdited(undefined);
          }}
        >
          <input aria-label="New text" autoFocus value={edited} onChange={({ target }) => setEdited(target.value)} />
          <button disabled={isBusy || !edited.trim()}>Save</button>
          <Button onPress={() => setEdited(undefined)}>Cancel</Button>
        </form>
      )}
    </article>
  );
}

export function Answer({ message, hasQuestion, ...controls }: Controls & { message: Message; hasQuestion: boolean }) {
  const { stopReason } = message.metadata ?? {};
  return (
    <article aria-label="Assistant">
      {message.parts.map((part, index) => (
        <AnswerPart key={index} part={part} {...controls} />
      ))}
      {stopReason === "cancelled" && <p className="aside">Stopped</p>}
      {stopReason === "error" && <p className="aside">Failed</p>}
      {hasQuestion && (
        <Button disabled={controls.isBusy} onPress={() => controls.conversation.regenerate(message.id)}>
          Regenerate
        </Button>
      )}
    </article>
  );
}

function AnswerPart({ part, conversation, isBusy }: Controls & { part: Part }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <p className="aside">{part.text}</p>;
  if (!isToolUIPart(part)) return null;
  return (
    <div role="group" aria-label={getToolName(part)}>
      <p className="aside">
        {getToolName(part)} {JSON.stringify(part.input)}: {outcomeOf(part)}
      </p>
      {part.state === "approval-requested" && (
        <>
          <Button disabled={isBusy} onPress={() => conversation.approve(part.approval.id, true)}>
            Approve
          </Button>{" "}
          <Button disabled={isBusy} onPress={() => conversation.approve(part.approval.id, false)}>
            Refuse
          </Button>
        </>
      )}
    </div>
  );
}

function outcomeOf(call: ToolUIPart | DynamicToolUIPart) {
  switch (call.state) {
    case "approval-requested":
      return "needs approval";
    case "approval-responded":
      return call.approval.approved ? "approved" : "refused";
    case "output-denied":
      return "refused";
    case "output-error":
      return call.errorText;
    case "output-available":
      return call.preliminary ? "running" : "done";
    default:
      return "running";
  }
}
