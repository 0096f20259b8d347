"""The wire formats. Each has two pure functions: `build_body` for a request and `parse_reply` for a response."""
