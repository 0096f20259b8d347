# A person behind a guard rail: a push is harmful, but there is no fall.
target: person
setback_m: 0.35
rail_height_m: 1.1
height_m: 45
