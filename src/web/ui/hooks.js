import { isOver } from "../client/errors.js";
import { useEffect, useLayoutEffect, useRef, useState } from "../kit.js";

/** @import { Store } from "../client/store.js" */

/** After drawing for N ms, rest for this many times N, so that a fast stream leaves room for typing and clicks. */
const REST = 2;
const LONGEST_REST_MS = 250;
const PROBLEM_CHECK_MS = 1000;

/** Draws the view again when the store changes, at most once a frame. @param {Store} store */
export function useStore(store) {
  const [, setVersion] = useState(0);
  useLayoutEffect(() => {
    let [dirty, drawing] = [false, false];
    /** @param {number} ms */
    const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
    return store.watch(async () => {
      dirty = true;
      if (drawing) return;
      for (drawing = true; dirty; ) {
        await new Promise(requestAnimationFrame);
        const started = performance.now();
        dirty = false;
        setVersion((version) => version + 1);
        await pause(0);
        await pause(Math.min((performance.now() - started) * REST, LONGEST_REST_MS));
      }
      drawing = false;
    });
  }, [store]);
}

/** Draws the view again at once, as a field that is being typed into needs. @template {Store} T @param {T} kept */
export function useKept(kept) {
  const [, setVersion] = useState(0);
  useLayoutEffect(() => kept.watch(() => setVersion((version) => version + 1)), [kept]);
  return kept;
}

/**
 * One value of a store's, for a view inside a group that is drawn once. It is drawn again only when that changes.
 * @template {string | number | boolean} T
 * @param {Store} store @param {() => T} select
 */
export function useSelected(store, select) {
  const [, setVersion] = useState(0);
  const value = select();
  const drawn = useRef({ select, value });
  drawn.current = { select, value };
  useLayoutEffect(
    () => store.watch(() => drawn.current.select() !== drawn.current.value && setVersion((version) => version + 1)),
    [store],
  );
  return value;
}

/**
 * @template {Event} E
 * @param {EventTarget} target @param {string} type @param {(event: E) => void} handler
 */
export function useEvent(target, type, handler) {
  const latest = useRef(handler);
  latest.current = handler;
  useLayoutEffect(() => {
    /** @param {Event} event */
    const listener = (event) => latest.current(/** @type {E} */ (event));
    target.addEventListener(type, listener);
    return () => target.removeEventListener(type, listener);
  }, [target, type]);
}

/** @param {string} query */
export function useMedia(query) {
  const [media] = useState(() => matchMedia(query));
  const [matches, setMatches] = useState(media.matches);
  useEvent(media, "change", () => setMatches(media.matches));
  return matches;
}

/**
 * The value or the error of a promise; neither while it is pending.
 * @template T
 * @param {() => Promise<T>} load @param {unknown[]} inputs
 */
export function useLoaded(load, inputs) {
  const [state, setState] = useState(/** @type {{value?: T, error?: unknown}} */ ({}));
  useEffect(() => {
    let wanted = true;
    load().then(
      (value) => wanted && setState({ value }),
      (error) => wanted && setState({ error }),
    );
    return () => void (wanted = false);
  }, inputs);
  return state;
}

/** An error that goes once it has ceased to be true. @param {() => void} [onOver] */
export function useProblem(onOver) {
  const [problem, setProblem] = useState(/** @type {unknown} */ (undefined));
  useEffect(() => {
    if (!problem) return;
    const timer = setInterval(() => isOver(problem) && (setProblem(undefined), onOver?.()), PROBLEM_CHECK_MS);
    return () => clearInterval(timer);
  }, [problem]);
  return /** @type {const} */ ([problem, setProblem]);
}

/** A ref for an element that exists as soon as its view does. @template {Element} [T=HTMLElement] */
export const useElement = () => /** @type {{current: T}} */ (/** @type {unknown} */ (useRef(null)));

/** Keeps a scroller at its end as its first child grows, but only while the reader is there. */
export function useFollowEnd() {
  const scroller = useElement();
  const position = useRef({ following: true, top: 0 }).current;
  const [away, setAway] = useState(false);

  function onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    const gap = scrollHeight - scrollTop - clientHeight;
    // Growth moves the end away too, so only a move upwards means that the reader has left.
    if (scrollTop < position.top && gap > 2) position.following = false;
    else if (gap <= 2 || (scrollTop > position.top && gap < 48)) position.following = true;
    position.top = scrollTop;
    setAway(!position.following);
  }

  function toEnd() {
    scroller.current.scrollTop = scroller.current.scrollHeight;
    position.top = scroller.current.scrollTop;
    position.following = true;
    setAway(false);
  }

  /** For when the reader unfolds something: it should stay where it is. */
  function stay() {
    position.following = false;
  }

  useLayoutEffect(() => {
    const observer = new ResizeObserver(() => {
      const wasFollowing = position.following;
      onScroll();
      if (wasFollowing && position.following) toEnd();
    });
    for (const element of [scroller.current, scroller.current.children[0]]) observer.observe(element);
    return () => observer.disconnect();
  }, []);

  return { scroller, onScroll, toEnd, stay, away };
}
