import { parseJson } from "./json.js";

/**
 * Browser storage under this server's own path. A browser that forbids storage throws; the page then just forgets.
 * @param {"localStorage" | "sessionStorage"} area
 */
function shelf(area) {
  const prefix = `rejoin:${location.pathname}:`;
  /** @param {(storage: Storage) => string | null | void} action */
  const attempt = (action) => {
    try {
      return action(window[area]) ?? "";
    } catch {
      return "";
    }
  };
  return {
    /** @param {string} name */
    get: (name) => attempt((storage) => storage.getItem(prefix + name)),
    /** @param {string} name @param {string} value */
    set: (name, value) =>
      attempt((storage) => (value ? storage.setItem(prefix + name, value) : storage.removeItem(prefix + name))),
    /** @template T @param {string} name @param {T} absent @returns {T} */
    read(name, absent) {
      try {
        return parseJson(this.get(name)) ?? absent;
      } catch {
        return absent;
      }
    },
    /** The rest of each name that starts like this. @param {string} start */
    under(start) {
      /** @type {string[]} */
      const keys = [];
      attempt((storage) => void keys.push(...Object.keys(storage)));
      return keys.filter((key) => key.startsWith(prefix + start)).map((key) => key.slice((prefix + start).length));
    },
    /** @param {string[]} kept */
    clear: (...kept) =>
      attempt((storage) => {
        for (const key of Object.keys(storage)) {
          if (key.startsWith(prefix) && !kept.includes(key.slice(prefix.length))) storage.removeItem(key);
        }
      }),
  };
}

export const onDevice = shelf("localStorage");
export const inTab = shelf("sessionStorage");
