"""`python -m rooftop`."""

from rooftop.cli import main

if __name__ == "__main__":
    main()
