// Two agents over a shop's REST API, which is called with each user's own token. A refund needs the user's approval.
import { fileURLToPath } from "node:url";
import { runRejoin, serve } from "../launch.mjs";
import { shopApi } from "./shop.mjs";
import { issueToken, SECRET } from "./tokens.mjs";

const shopUrl = await serve(shopApi);

console.log(`Sign in to the page with one of these tokens, or paste the three lines into another terminal:

USER_1=${issueToken({ sub: "user-1", name: "Sample User One", roles: ["customer"] })}
USER_2=${issueToken({ sub: "user-2", name: "Sample User Two", roles: ["customer"] })}
SHOP=${shopUrl}
`);

runRejoin(new URL("tools.json", import.meta.url), {
  AGENTS_DIR: fileURLToPath(new URL("agents", import.meta.url)),
  SHOP_URL: shopUrl,
  APPROVAL_REQUIRED_TOOLS: "refund_order",
  JWT_SECRET: SECRET,
  JWT_CONTEXT_CLAIMS: "name",
  // Your own .env may describe other tokens.
  JWT_JWKS_URL: "",
  JWT_ISSUER: "",
  JWT_AUDIENCE: "",
  JWT_USER_CLAIM: "sub",
  JWT_ROLES_CLAIM: "roles",
});
