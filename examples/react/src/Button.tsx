import type { ReactNode } from "react";

/** It ignores the second half of a double click, which may land on a button that has just moved there. */
export function Button({ onPress, ...rest }: { onPress(): void; disabled?: boolean; children: ReactNode }) {
  return <button type="button" onClick={({ detail }) => detail < 2 && onPress()} {...rest} />;
}
