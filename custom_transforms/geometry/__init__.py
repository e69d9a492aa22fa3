"""The grids, resampling and shapes that the transforms share."""
