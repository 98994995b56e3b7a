"""Results are frozen data. Plots, pages and files are views of them."""
