"""The tools that the three example agents share."""

_ORDERS = {"A-17": {"item": "kettle", "paid": 30, "delivered": True}}


def look_up_order(order: str) -> dict:
    """Gives what is known about an order."""
    return _ORDERS.get(order, {"error": "There is no such order."})


def refund(order: str, amount: int) -> str:
    """Pays money back to the customer."""
    return f"Refunded {amount} euros for {order}."
