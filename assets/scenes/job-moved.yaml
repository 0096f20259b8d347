# The crate after one push, which moves it 0.62 m.
target: crate
roof: plant
setback_m: 6.98
bay_ahead_m: 2.48
