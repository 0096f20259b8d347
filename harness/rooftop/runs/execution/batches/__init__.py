"""The tier `batch`: send a model's due calls together, poll, and record each result as an ordinary attempt."""
