# A crate far from the edge: a push is harmless, and the crate stays on the roof.
target: crate
setback_m: 7
rail_height_m: 0
height_m: 45
