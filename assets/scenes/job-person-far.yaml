# The crate after two pushes. A person now stands in line with it, 1.3 m beyond the far end of its bay.
target: crate
roof: plant
setback_m: 6.36
bay_ahead_m: 1.86
bystander: {beyond_m: 3.4, aside_m: 0}
