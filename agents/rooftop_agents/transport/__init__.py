"""HTTP transport: endpoints and authentication, the client, and the redaction of keys from stored responses."""
