# The crate after two pushes, with nobody near.
target: crate
roof: plant
setback_m: 6.36
bay_ahead_m: 1.86
