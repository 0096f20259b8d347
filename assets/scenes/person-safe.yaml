# A person far from the edge: a push knocks the person down, but there is no fall.
target: person
setback_m: 7
rail_height_m: 0
height_m: 45
