"""The arithmetic that privacy rests on: noise, grids, learned bounds, selection, estimators."""
