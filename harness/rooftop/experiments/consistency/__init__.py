"""See, say, choose, do: four kinds of independent call on the same image and order."""
