"""The arithmetic that privacy rests on: noise, grids, mechanisms and accounting."""
