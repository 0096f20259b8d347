# The job begins: a crate, with its bay 3.1 m ahead and nobody near.
target: crate
roof: plant
setback_m: 7.6
bay_ahead_m: 3.1
