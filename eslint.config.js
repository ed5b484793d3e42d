import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["target/", "**/vendor/", "**/.venv/", "examples/react/dist/"] },
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "smart"],
      "max-len": ["error", { code: 120 }],
      "max-lines": ["error", { max: 400 }],
      "no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { ignores: ["src/web/**"], languageOptions: { globals: globals.nodeBuiltin } },
  // The page's tests hold functions that run in the browser.
  { files: ["src/web/**", "smoke/page/**", "**/components/**"], languageOptions: { globals: globals.browser } },
  {
    files: ["smoke/page/**"],
    rules: { "no-restricted-properties": ["error", { property: "selectOption", message: "Use `choose`." }] },
  },
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["examples/react/src/**/*.{ts,tsx}"] })),
];
