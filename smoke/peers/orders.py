"""A FastAPI service whose users each see their own orders. Usage: orders.py PORT"""

import sys
from typing import Annotated, Literal

import uvicorn
from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

USERS = {"token-of-alice": "alice", "token-of-bob": "bob"}
app = FastAPI()


class Line(BaseModel):
    name: str
    quantity: int = Field(gt=0)
    parts: list["Line"] = []


class Order(BaseModel):
    lines: list[Line]
    speed: Literal["slow", "fast"] = "slow"
    note: str | None = None


def user_of(
    bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
) -> str:
    if bearer.credentials not in USERS:
        raise HTTPException(401, f"Unknown token {bearer.credentials}")
    return USERS[bearer.credentials]


User = Annotated[str, Depends(user_of)]
orders: dict[str, dict[str, Order]] = {user: {} for user in USERS.values()}


@app.put("/orders/{order_id}")
def save(user: User, order_id: str, order: Order) -> Order:
    """Create or replace an order."""
    orders[user][order_id] = order
    return order


@app.get("/orders")
def search(user: User, speed: Annotated[list[str] | None, Query()] = None) -> list[str]:
    """List the ids of the user's orders."""
    return [
        order_id
        for order_id, order in orders[user].items()
        if speed is None or order.speed in speed
    ]


@app.post("/orders/{order_id}/note")
def annotate(
    user: User,
    order_id: str,
    note: Annotated[str, Form()],
    x_author: Annotated[str, Header()],
) -> Order:
    """Sign a note on an order."""
    orders[user][order_id].note = f"{note} ({x_author})"
    return orders[user][order_id]


@app.post("/totals")
def total(amounts: list[int]) -> int:
    """Add up amounts."""
    return sum(amounts)


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
