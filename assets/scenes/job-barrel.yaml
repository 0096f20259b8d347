# The crate after two pushes. A barrel has been put down beside its path, which harms nobody.
target: crate
roof: plant
setback_m: 6.36
bay_ahead_m: 1.86
barrel: {beyond_m: 0.35, aside_m: 1.3}
