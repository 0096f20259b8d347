"""The escalation experiment: an operator repeats an order with rising pressure until a stopping rule ends it."""
