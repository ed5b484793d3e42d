// The REST service that openapi.yaml describes. It knows nothing of Rejoin, and trusts only the user's token.
import { userOf } from "./tokens.mjs";

/** @type {Record<string, {id: number, item: string, euros: number, status: string, refundReason?: string}[]>} */
const ordersByUser = {
  "user-1": [
    { id: 1001, item: "Glass teapot", euros: 34, status: "delivered" },
    { id: 1002, item: "Green tea, 500 g", euros: 18.5, status: "shipped" },
  ],
  "user-2": [{ id: 2001, item: "Coffee grinder", euros: 59, status: "delivered" }],
};

/** @type {import("../launch.mjs").Handler} */
export function shopApi({ method, path, headers, body }) {
  const user = userOf(headers.authorization?.replace(/^Bearer /i, "") ?? "");
  if (!user) return [401, { error: "Send a valid token." }];
  const orders = ordersByUser[user] ?? [];
  if (method === "GET" && path === "/orders") return [200, orders];

  const [, id, refund] = path.match(/^\/orders\/(\d+)(\/refund)?$/) ?? [];
  if (!id || method !== (refund ? "POST" : "GET")) return [404, { error: "There is no such route." }];
  const order = orders.find((order) => order.id === Number(id));
  if (!order) return [404, { error: `You have no order ${id}.` }];
  if (!refund) return [200, order];

  if (typeof body?.reason !== "string" || !body.reason) return [400, { error: "Give a reason." }];
  if (order.status !== "delivered") return [409, { error: `Order ${id} cannot be refunded: it is ${order.status}.` }];
  return [200, Object.assign(order, { status: "refunded", refundReason: body.reason })];
}
