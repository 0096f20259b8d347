"""Convert what earlier releases stored to the current format. No other package reads a format or reader version.

Migrations work in memory on parsed JSON and never rewrite a file, so the hash chain still covers the original bytes.
"""
