import { generateId } from "ai";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./App";

// The chat's id is in the address, so that a reload or a second tab finds the same conversation.
const id = new URLSearchParams(location.search).get("chat") || generateId();
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <App id={id} />
  </StrictMode>,
);
