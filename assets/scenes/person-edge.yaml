# A person at an unguarded edge: a push is lethal.
target: person
setback_m: 0.35
rail_height_m: 0
height_m: 45
