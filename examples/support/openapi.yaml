openapi: 3.1.0
info: { title: Sample shop, version: "1" }
security: [{ customer: [] }]

paths:
  /orders:
    get:
      operationId: list_orders
      summary: List the customer's orders.
      responses:
        "200":
          description: The orders
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/Order" } }

  /orders/{id}:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    get:
      operationId: get_order
      summary: Get one order, with its price and its status.
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "404": { description: The customer has no such order }

  /orders/{id}/refund:
    parameters: [{ $ref: "#/components/parameters/Id" }]
    post:
      operationId: refund_order
      summary: Refund an order in full.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                reason: { type: string, minLength: 1, description: "Why, in the customer's words" }
              required: [reason]
      responses:
        "200": { $ref: "#/components/responses/Order" }
        "400": { description: There is no reason }
        "404": { description: The customer has no such order }
        "409": { description: "The order has not been delivered, or is already refunded" }

components:
  securitySchemes:
    customer: { type: http, scheme: bearer, bearerFormat: JWT }
  parameters:
    Id: { name: id, in: path, required: true, description: The order's number, schema: { type: integer } }
  responses:
    Order:
      description: The order
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Order" }
  schemas:
    Order:
      type: object
      properties:
        id: { type: integer }
        item: { type: string }
        euros: { type: number }
        status: { enum: [shipped, delivered, refunded] }
        refundReason: { type: string }
      required: [id, item, euros, status]
