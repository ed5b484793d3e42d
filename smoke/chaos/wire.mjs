// The network between one node and PostgreSQL, as a relay on loopback that can fail.
import net from "node:net";
import { listenOn } from "../support/processes.mjs";

/** Only a write of events has this in it. */
const EVENTS = "\nevent: ";
/** How PostgreSQL says that it is ready, and in no transaction. */
const IDLE = Buffer.from("Z\0\0\0\x05I");

export async function startWire(t, databaseUrl) {
  const url = new URL(databaseUrl);
  const [port, connections] = [Number(url.port), new Set()];
  let [isHeld, isBlackHole] = [false, false];

  const server = net.createServer({ noDelay: true }, (near) => {
    const far = net.connect({ port, host: "127.0.0.1", noDelay: true });
    const connection = { near, far, isDead: isBlackHole, hasWritten: false };
    connections.add(connection);
    near.on("data", (bytes) => {
      connection.hasWritten ||= bytes.includes(EVENTS);
      if (!connection.isDead) far.write(bytes);
    });
    far.on("data", (bytes) => {
      if (connection.hasWritten && bytes.subarray(-IDLE.length).equals(IDLE)) {
        connection.hasWritten = false;
        const [isRolledBack, endsTransaction] = ["ROLLBACK", "COMMIT"].map((tag) => bytes.includes(tag));
        const fate = !connection.isDead && !isRolledBack && wire.onCommit?.({ endsTransaction });
        if (fate) connection.isDead = true;
        if (fate === "reset") near.resetAndDestroy();
      }
      if (!connection.isDead) near.write(bytes);
    });
    near.on("error", () => {}).on("close", () => (far.end(), connections.delete(connection)));
    far.on("error", () => {}).on("close", () => connection.isDead || near.end());
    if (isHeld) [near, far].forEach((socket) => socket.pause());
  });
  const sockets = () => [...connections].flatMap(({ near, far }) => [near, far]);
  t.after(() => (server.close(), sockets().forEach((socket) => socket.destroy())));
  url.port = await listenOn(server);

  const wire = {
    url: url.href,
    /** Told of each stored write of events. "reset" or "silence" keeps the answer from the node. */
    onCommit: undefined,
    /** Delays all bytes until `mend()`. A write may then arrive after its node has given it up. */
    hold() {
      isHeld = true;
      sockets().forEach((socket) => socket.pause());
    },
    /** Every connection that is open before `mend()` is silent for ever, and neither end is told. */
    swallow() {
      isBlackHole = true;
      for (const connection of connections) connection.isDead = true;
    },
    mend() {
      [isHeld, isBlackHole] = [false, false];
      sockets().forEach((socket) => socket.resume());
    },
  };
  return wire;
}
