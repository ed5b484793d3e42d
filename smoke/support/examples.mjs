// Starts an example with the command that its README gives, on the scripted model.
import { inRepository, SERVER, setup } from "./harness.mjs";

/**
 * @param {import("node:test").TestContext} t
 * @param {"support" | "people" | "expenses" | "inventory"} name
 * @param {Parameters<typeof setup>[1]} options
 */
export const setupExample = (t, name, options = {}) =>
  setup(t, {
    ...options,
    command: process.execPath,
    args: [inRepository(`examples/${name}/start.mjs`)],
    stopSignal: "SIGTERM",
    env: { REJOIN_BIN: SERVER, SHUTDOWN_GRACE_MS: 100, ...options.env },
  });
