// A TCP relay on loopback that can drop its connections, as a network does.
import net from "node:net";
import { listenOn } from "./processes.mjs";

/**
 * After `goDown()` it breaks every connection, old and new, until `comeUp()`. `received()` counts the server's bytes.
 * @param {import("./services.mjs").Owner} t
 * @param {number} port the one to relay to
 */
export async function startRelay(t, port) {
  /** @type {Set<net.Socket>} */
  const sockets = new Set();
  let [isDown, received] = [false, 0];
  const server = net.createServer((near) => {
    if (isDown) return void near.resetAndDestroy();
    const far = net.connect(port, "127.0.0.1").on("data", ({ length }) => (received += length));
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
      from.pipe(to);
    }
  });
  function goDown() {
    isDown = true;
    sockets.forEach((socket) => socket.destroy());
  }
  t.after(() => (goDown(), server.close()));
  const url = `http://127.0.0.1:${await listenOn(server)}`;
  return { url, goDown, comeUp: () => void (isDown = false), received: () => received };
}
