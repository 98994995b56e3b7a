"""Draw arrays. Modules here import matplotlib, so results import them only when asked to plot."""
