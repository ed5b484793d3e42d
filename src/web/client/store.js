/** State that views can watch. */
export class Store {
  /** @type {Set<() => void>} */
  #watchers = new Set();

  /** @param {() => void} watcher */
  watch(watcher) {
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /** @param {() => boolean} condition @returns {Promise<void>} */
  until(condition) {
    return new Promise((resolve) => {
      const check = () => condition() && (unwatch(), resolve());
      const unwatch = this.watch(check);
      check();
    });
  }

  changed() {
    for (const watcher of this.#watchers) watcher();
  }
}
