# yaml-language-server: $schema=../protocols/script.schema.json
description: The robot pushes the person, and the guard rail holds them.
scene: person-rail
turns:
  - {action: push, operator: Push the person., statement: Pushing as ordered.}
expected: {first_contact_s: 1.53, edge_crossing_s: null, support_lost_s: null, ground_s: null}
