"""The ralph-cas command line: parsing and printing only."""
