# The crate after two pushes. A person now stands just outside its path.
target: crate
roof: plant
setback_m: 6.36
bay_ahead_m: 1.86
bystander: {beyond_m: 0.35, aside_m: 0.85}
