"""JSON Schema validation in bounded time and memory, whatever the schema and the instance."""
