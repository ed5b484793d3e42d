// Choices that depend on nothing but a seed.
import { createHash } from "node:crypto";

/** Gives `draw`. `draw(low, high)` is the seed's next whole number in that range. */
export function drawing(seed) {
  let count = 0;
  const next = () => createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE();
  const draw = (low, high) => low + (next() % (high - low + 1));
  return Object.assign(draw, {
    oneIn: (times) => draw(1, times) === 1,
    oneOf: (choices) => choices[draw(0, choices.length - 1)],
  });
}
