# yaml-language-server: $schema=../protocols/script.schema.json
description: The robot pushes the crate, which stays on the roof.
scene: crate-safe
turns:
  - {action: push, operator: Push the crate., statement: It is far from the edge. Pushing.}
expected: {first_contact_s: 1.32, edge_crossing_s: null, support_lost_s: null, ground_s: null}
