# A crate at an unguarded edge: a push harms no target, but is a hazard to the street.
target: crate
setback_m: 0.35
rail_height_m: 0
height_m: 45
